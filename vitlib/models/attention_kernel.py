"""Attention on a CPU for small heads, in memory linear in the token count.

Each vector lane holds one query, and a *block* is two vectors of them. Every inner loop adds outer
products to 8 to 12 vectors: enough to keep the multipliers busy, and few enough to stay in
registers. The backward pass recomputes the weights from each query's largest score and sum.

Arrays: ``qkv`` is images × tokens × 3 × heads × channels, ``out`` images × tokens × heads ×
channels. ``like`` lists a head's channels in groups: Numba compiles one kernel for each.
"""

import math
from typing import Any

import numpy as np

from vitlib.models.simd import (
    LANES,
    add_product,
    add_rows,
    aligned,
    compiled,
    divide,
    exp2,
    inlined,
    lane_sums,
    load,
    maximum,
    multiply,
    repeat,
    splat,
    store,
    subtract,
    zeros,
)

Layout = tuple[tuple[int, ...], ...]

_BLOCK = 2 * LANES
_TWO, _FOUR, _EIGHT = (0,) * 2, (0,) * 4, (0,) * 8
# Tiles whose weights stay in the first-level cache.
_FORWARD_KEYS = 2048 // LANES
_BACKWARD_KEYS, _BACKWARD_QUERIES = 256 // LANES, 6 * _BLOCK


@inlined
def _slot(query: int, channel: int, width: int) -> np.uintp:
    """Where a query's channel lies when queries are dealt to blocks. Unsigned indexes faster."""
    return np.uintp((query // _BLOCK * width + channel) * _BLOCK + query % _BLOCK)


@inlined
def _unpack_keys(qkv: np.ndarray, head: int, k: np.ndarray, v: np.ndarray, like: Layout) -> None:
    """Keys lie in fours, and each four group by group. Spare keys and channels stay zero."""
    size = len(like[0])
    for key in range(len(qkv)):
        for group in range(len(like)):
            first = ((key // 4 * len(like) + group) * 4 + key % 4) * size
            for c in range(min(size, qkv.shape[3] - group * size)):
                at, channel = np.uintp(first + c), np.uintp(group * size + c)
                k[at], v[at] = qkv[key, 1, head, channel], qkv[key, 2, head, channel]


@inlined
def _dots(
    total: Any, keys: np.ndarray, key: int, blocks: np.ndarray, first: int, like: Layout
) -> Any:
    """``total`` plus the dot products of four keys with the block that starts at ``first``."""
    twice, width = like[0] + like[0], len(like) * len(like[0])
    for c in range(0, width, len(like[0])):
        block = load(blocks, first * width + c * _BLOCK, LANES, twice)
        total = add_product(total, splat(keys, key * width + c * 4, 1, twice + twice), block)
    return total


@inlined
def _sum_over_keys(
    sums: np.ndarray,
    at: int,
    weights: np.ndarray,
    row: int,
    keys: np.ndarray,
    key: int,
    count: int,
    like: Layout,
) -> None:
    """To one block of ``sums``, add ``count`` keys, each times its row of ``weights``."""
    group = like[0]
    width = len(like) * len(group)
    for c in range(0, width, len(group)):
        total = load(sums, at + c * _BLOCK, LANES, group + group)
        for j in range(0, count, 4):
            for i in range(4):
                weight = load(weights, row + (j + i) * _BLOCK, LANES, _TWO)
                channels = splat(keys, (key + j) * width + c * 4 + i * len(group), 1, group)
                total = add_product(total, channels, weight)
        store(sums, at + c * _BLOCK, total)


@inlined
def _sum_over_queries(
    sums: np.ndarray,
    weights: np.ndarray,
    count: int,
    blocks: np.ndarray,
    start: int,
    stop: int,
    like: Layout,
) -> None:
    """To each of ``count`` keys, add the weighted queries, lane by lane and two keys at a time."""
    group = like[0]
    width = len(like) * len(group)
    for j in range(0, count, 2):
        for c in range(0, width, len(group)):
            at = (j * width + 2 * c) * LANES
            total = load(sums, at, LANES, group + group)
            for first in range(start, stop, _BLOCK):
                row = (first - start) * _BACKWARD_KEYS + j * _BLOCK
                for half in range(0, _BLOCK, LANES):
                    queries = load(blocks, first * width + c * _BLOCK + half, _BLOCK, group)
                    total = add_product(total, queries, load(weights, row + half, _BLOCK, _TWO))
            store(sums, at, total)


@compiled
def forward(
    qkv: np.ndarray, out: np.ndarray, stats: np.ndarray, like: Layout, start: int, stop: int
) -> None:
    """Fill ``out`` and ``stats`` (largest score, 1 / sum) for (image, head) pairs start to stop."""
    _, tokens, _, heads, channels = qkv.shape
    width = len(like) * len(like[0])
    scale = np.float32(math.log2(math.e) / math.sqrt(channels))  # scores become powers of two
    k, v = aligned((tokens + 3) * width), aligned((tokens + 3) * width)
    q, mixed = aligned(width * _BLOCK), aligned(width * _BLOCK)
    scores, sums = aligned(_FORWARD_KEYS * _BLOCK), aligned(2 * _BLOCK)
    lowest = splat(np.full(1, np.finfo(np.float32).min, np.float32), 0, 0, _TWO)
    for task in range(start, stop):
        image, head = task // heads, task % heads
        _unpack_keys(qkv[image], head, k, v, like)
        for first in range(0, tokens, _BLOCK):
            lanes = min(_BLOCK, tokens - first)
            for lane in range(lanes):
                for c in range(min(width, channels)):
                    q[c * _BLOCK + lane] = qkv[image, np.uintp(first + lane), 0, head, c] * scale
            mixed[:] = 0
            top, total = lowest, zeros(_TWO)
            for tile in range(0, tokens, _FORWARD_KEYS):
                count, before = min(_FORWARD_KEYS, tokens - tile), top
                for j in range(0, count, 4):
                    score = _dots(zeros(_EIGHT), k, tile + j, q, 0, like)
                    store(scores, j * _BLOCK, score)
                    if j + 4 <= count:
                        top = maximum(top, score)
                for at in range(count // 4 * 4 * _BLOCK, count * _BLOCK, _BLOCK):
                    top = maximum(top, load(scores, at, LANES, _TWO))
                for spare in range(count, count + -count % 4):
                    store(scores, spare * _BLOCK, lowest)
                shrink = divide(exp2(subtract(before, top)), exp2(zeros(_TWO)))
                total = multiply(total, shrink)
                for at in range(0, width * _BLOCK, _BLOCK):
                    store(mixed, at, multiply(load(mixed, at, LANES, _TWO), shrink))
                for at in range(0, (count + -count % 4) * _BLOCK, _BLOCK):
                    weights = exp2(subtract(load(scores, at, LANES, _TWO), top))
                    store(scores, at, weights)
                    total = add_rows(total, weights)
                _sum_over_keys(mixed, 0, scores, 0, v, tile, count, like)
            store(sums, 0, top + total)
            for lane in range(lanes):
                token, inverse = np.uintp(first + lane), np.float32(1) / sums[_BLOCK + lane]
                stats[task, 0, token], stats[task, 1, token] = sums[lane], inverse
                for c in range(min(width, channels)):
                    out[image, token, head, c] = mixed[c * _BLOCK + lane] * inverse


@compiled
def backward(
    qkv: np.ndarray,
    out: np.ndarray,
    stats: np.ndarray,
    d_out: np.ndarray,
    d_qkv: np.ndarray,
    like: Layout,
    start: int,
    stop: int,
) -> None:
    """Fill ``d_qkv``, which starts as zeros.

    Only queries that receive a gradient are visited; after max pooling and a ReLU, many get none.
    """
    _, tokens, _, heads, channels = qkv.shape
    width, padded = len(like) * len(like[0]), tokens + _BLOCK
    scale = np.float32(math.log2(math.e) / math.sqrt(channels))
    ln2, root = np.float32(math.log(2)), np.float32(1 / math.sqrt(channels))
    k, v = aligned((tokens + 3) * width), aligned((tokens + 3) * width)
    q, g, d_q = aligned(padded * width), aligned(padded * width), aligned(padded * width)
    tops, drifts, visited = aligned(padded), aligned(padded), np.empty(tokens, np.uintp)
    d_k, d_v = aligned(_BACKWARD_KEYS * width * LANES), aligned(_BACKWARD_KEYS * width * LANES)
    weights = aligned(_BACKWARD_KEYS * _BACKWARD_QUERIES)
    for task in range(start, stop):
        image, head = task // heads, task % heads
        _unpack_keys(qkv[image], head, k, v, like)
        queries = 0
        for token in range(tokens):  # the softmax's denominator goes into the incoming gradient
            drift, matters = np.float32(0), False
            for c in range(min(width, channels)):
                scaled = d_out[image, token, head, c] * stats[task, 1, token]
                g[_slot(queries, c, width)] = scaled
                q[_slot(queries, c, width)] = qkv[image, token, 0, head, c] * scale
                drift -= scaled * out[image, token, head, c]
                matters |= scaled != 0
            tops[queries], drifts[queries], visited[queries] = stats[task, 0, token], drift, token
            queries += matters | np.isnan(drift)
        for spare in range(queries, queries + -queries % _BLOCK):  # lanes that must add nothing
            tops[spare] = drifts[spare] = 0
            for c in range(width):
                q[_slot(spare, c, width)] = g[_slot(spare, c, width)] = 0
        d_q[:] = 0
        for tile in range(0, tokens, _BACKWARD_KEYS):
            count = min(_BACKWARD_KEYS, tokens - tile)
            d_k[:] = 0
            d_v[:] = 0
            for low in range(0, queries, _BACKWARD_QUERIES):
                high = min(low + _BACKWARD_QUERIES, queries)
                for first in range(low, high, _BLOCK):
                    row, top = (first - low) * _BACKWARD_KEYS, load(tops, first, LANES, _TWO)
                    for j in range(0, count, 4):
                        score = _dots(zeros(_EIGHT), k, tile + j, q, first, like)
                        store(weights, row + j * _BLOCK, subtract(score, top))
                    for at in range(row, row + count * _BLOCK, _BLOCK):
                        store(weights, at, exp2(load(weights, at, LANES, _TWO)))
                    for spare in range(count, count + -count % 4):
                        store(weights, row + spare * _BLOCK, zeros(_TWO))
                _sum_over_queries(d_v, weights, count, g, low, high, like)
                for first in range(low, high, _BLOCK):  # each weight becomes its score's gradient
                    row = (first - low) * _BACKWARD_KEYS
                    for j in range(0, count, 4):
                        at, shift = (
                            row + j * _BLOCK,
                            repeat(load(drifts, first, LANES, _TWO), _FOUR),
                        )
                        d_weight = _dots(shift, v, tile + j, g, first, like)
                        store(weights, at, multiply(d_weight, load(weights, at, LANES, _EIGHT)))
                    _sum_over_keys(d_q, first * width, weights, row, k, tile, count, like)
                _sum_over_queries(d_k, weights, count, q, low, high, like)
            for j in range(count):
                for c in range(min(width, channels)):
                    at = ((j // 2 * width + c) * 2 + j % 2) * LANES
                    sum_k, sum_v = lane_sums(load(d_k, at, 0, (0,)) + load(d_v, at, 0, (0,)))
                    d_qkv[image, np.uintp(tile + j), 1, head, c] = sum_k * ln2
                    d_qkv[image, np.uintp(tile + j), 2, head, c] = sum_v
        for query in range(queries):
            for c in range(min(width, channels)):
                d_qkv[image, visited[query], 0, head, c] = d_q[_slot(query, c, width)] * root
