"""Attention on a CPU for small heads, in memory linear in the token count.

Each vector lane holds one query and keys are visited one by one, so no loop needs a mask or a sum
across lanes. The backward pass recomputes the weights from each query's largest score and sum.
Arrays: ``qkv`` is images × tokens × 3 × heads × channels, ``out`` images × tokens × heads ×
channels. ``like`` is a tuple as long as a head is wide: Numba compiles one kernel per length.
"""

import math

import numpy as np
from numba import njit

from vitlib.models.simd import (
    LANES,
    add_scaled,
    dot,
    exp2,
    load,
    load_stack,
    maximum,
    splat,
    splat_stack,
    store,
    store_stack,
    zeros,
)

_KEYS = 32  # per tile of the backward pass, whose gradients then stay in the first-level cache
_compiled = njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def _aligned(size: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + 16, np.float32)
    skip = (64 - np.intp(raw.ctypes.data) % 64) % 64 // 4
    return raw[skip : skip + size]


@_compiled
def _slot(token: int, channel: int, width: int) -> int:
    """Where a token's channel lies when tokens are dealt to lanes."""
    return (token // LANES * width + channel) * LANES + token % LANES


@_compiled
def _unpack(
    qkv: np.ndarray, head: int, q: np.ndarray, k: np.ndarray, v: np.ndarray, like: tuple[int, ...]
) -> None:
    """Queries go to lanes, scaled so that scores are powers of two."""
    width = len(like)
    scale = np.float32(math.log2(math.e) / math.sqrt(width))
    for token in range(len(qkv)):
        for c in range(width):
            q[_slot(token, c, width)] = qkv[token, 0, head, c] * scale
            k[token * width + c] = qkv[token, 1, head, c]
            v[token * width + c] = qkv[token, 2, head, c]


@_compiled
def forward(
    qkv: np.ndarray,
    out: np.ndarray,
    stats: np.ndarray,
    like: tuple[int, ...],
    start: int,
    stop: int,
) -> None:
    """Fill ``out`` and ``stats`` (largest score, 1 / sum) for (image, head) pairs start to stop."""
    tokens, heads, width = qkv.shape[1], qkv.shape[3], len(like)
    padded = (tokens + LANES - 1) // LANES * LANES
    q, k, v = _aligned(padded * width), _aligned(tokens * width), _aligned(tokens * width)
    scores, mixed, sums = _aligned(tokens * LANES), _aligned(width * LANES), _aligned(2 * LANES)
    for task in range(start, stop):
        image, head = task // heads, task % heads
        _unpack(qkv[image], head, q, k, v, like)
        for first in range(0, tokens, LANES):
            queries = load_stack(q, first * width, like)
            top = splat(-np.inf)
            for key in range(tokens):
                score = dot(queries, splat_stack(k, key * width, like))
                store(scores, key * LANES, score)
                top = maximum(top, score)
            for key in range(tokens):
                store(scores, key * LANES, exp2(load(scores, key * LANES) - top))
            total, mix = splat(0), zeros(like)
            for key in range(tokens):
                weight = load(scores, key * LANES)
                total = total + weight
                mix = add_scaled(mix, weight, splat_stack(v, key * width, like))
            store_stack(mixed, 0, mix)
            store(sums, 0, top)
            store(sums, LANES, total)
            for lane in range(min(LANES, tokens - first)):
                inverse = np.float32(1) / sums[LANES + lane]
                stats[task, 0, first + lane] = sums[lane]
                stats[task, 1, first + lane] = inverse
                for c in range(width):
                    out[image, first + lane, head, c] = mixed[c * LANES + lane] * inverse


@_compiled
def backward(
    qkv: np.ndarray,
    out: np.ndarray,
    stats: np.ndarray,
    d_out: np.ndarray,
    d_qkv: np.ndarray,
    like: tuple[int, ...],
    start: int,
    stop: int,
) -> None:
    """Fill ``d_qkv``. Spare lanes hold zero queries and gradients, so they add nothing."""
    tokens, heads, width = qkv.shape[1], qkv.shape[3], len(like)
    padded = (tokens + LANES - 1) // LANES * LANES
    q, k, v = _aligned(padded * width), _aligned(tokens * width), _aligned(tokens * width)
    g, d_q = _aligned(padded * width), _aligned(padded * width)
    tops, drifts = _aligned(padded), _aligned(padded)
    d_k, d_v = _aligned(_KEYS * width * LANES), _aligned(_KEYS * width * LANES)
    weights = _aligned(_KEYS * LANES)
    for task in range(start, stop):
        image, head = task // heads, task % heads
        _unpack(qkv[image], head, q, k, v, like)
        d_q[:] = 0
        for token in range(tokens):  # the softmax's denominator goes into the incoming gradient
            drift = np.float32(0)
            for c in range(width):
                scaled = d_out[image, token, head, c] * stats[task, 1, token]
                g[_slot(token, c, width)] = scaled
                drift += scaled * out[image, token, head, c]
            tops[token], drifts[token] = stats[task, 0, token], drift
        for tile in range(0, tokens, _KEYS):
            count = min(_KEYS, tokens - tile)
            d_k[:] = 0
            d_v[:] = 0
            for first in range(0, tokens, LANES):
                # Short loops, each with few enough live vectors to keep them in registers.
                queries, top = load_stack(q, first * width, like), load(tops, first)
                for j in range(count):
                    score = dot(queries, splat_stack(k, (tile + j) * width, like))
                    store(weights, j * LANES, score - top)
                for j in range(count):
                    store(weights, j * LANES, exp2(load(weights, j * LANES)))
                grads, mean = load_stack(g, first * width, like), load(drifts, first)
                for j in range(count):
                    weight, at = load(weights, j * LANES), j * width * LANES
                    d_weight = dot(grads, splat_stack(v, (tile + j) * width, like))
                    store(weights, j * LANES, weight * (d_weight - mean))
                    store_stack(d_v, at, add_scaled(load_stack(d_v, at, like), weight, grads))
                d_queries = load_stack(d_q, first * width, like)
                for j in range(count):
                    d_score, at = load(weights, j * LANES), j * width * LANES
                    keys = splat_stack(k, (tile + j) * width, like)
                    d_queries = add_scaled(d_queries, d_score, keys)
                    store_stack(d_k, at, add_scaled(load_stack(d_k, at, like), d_score, queries))
                store_stack(d_q, first * width, d_queries)
            for j in range(count):
                for c in range(width):
                    sum_k = sum_v = np.float32(0)
                    for lane in range(LANES):
                        sum_k += d_k[(j * width + c) * LANES + lane]
                        sum_v += d_v[(j * width + c) * LANES + lane]
                    d_qkv[image, tile + j, 1, head, c] = sum_k * math.log(2)
                    d_qkv[image, tile + j, 2, head, c] = sum_v
        for token in range(tokens):
            for c in range(width):
                d_qkv[image, token, 0, head, c] = d_q[_slot(token, c, width)] / math.sqrt(width)
