"""Attention within a window on a CPU, in time and memory linear in the token count.

Each channel of a head is copied to a *plane*: the image row by row, with empty places between the
rows and around them. Each place in the window is then one *shift* along the plane, the same for
every query, and a vector holds neighbouring queries. Arrays are as in ``attention_kernel``.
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
    load,
    maximum,
    multiply,
    store,
    store_apart,
    subtract,
    zeros,
)

Group = tuple[int, ...]  # as long as the number of channels that are worked on together

_ONE = (0,)
_FAR = np.finfo(np.float32).min / 2  # the score of an empty place


@compiled
def _grid(tokens: int, columns: int, window: int) -> Any:
    """Each token's place in a plane; the shifts; and a plane that is 0 where a token lies."""
    down, across = min(window // 2, tokens // columns - 1), min(window // 2, columns - 1)
    stride = columns + across
    margin = (down * stride + across + LANES - 1) // LANES * LANES
    body = (tokens // columns * stride + LANES - 1) // LANES * LANES
    places = np.array([margin + t // columns * stride + t % columns for t in range(tokens)])
    shifts = [y * stride + x for y in range(-down, down + 1) for x in range(-across, across + 1)]
    empty = np.full(body + 2 * margin, _FAR, np.float32)
    empty[places] = 0
    return places, np.array(shifts), empty, (margin, margin + body, len(empty))


@compiled
def _to_planes(planes: Any, tokens: Any, places: Any, size: int, factor: float) -> None:
    for t, place in enumerate(places):
        for c in range(tokens.shape[1]):
            planes[np.uintp(c * size + place)] = tokens[np.uintp(t), c] * np.float32(factor)


@compiled
def _to_tokens(planes: Any, tokens: Any, places: Any, size: int, factor: float) -> None:
    for t, place in enumerate(places):
        for c in range(tokens.shape[1]):
            tokens[np.uintp(t), c] = planes[np.uintp(c * size + place)] * np.float32(factor)


@inlined
def _dots(row: Any, a: Any, b: Any, at: int, size: int, shifts: Any, like: Group) -> None:
    """To ``row``, a vector for each shift, add the products of ``a`` with the shifted ``b``."""
    for first in range(at, len(a), len(like) * size):
        own = load(a, first, size, like)
        for n, shift in enumerate(shifts):
            other = load(b, first + shift, size, like)
            store(row, n * LANES, add_product(load(row, n * LANES, 0, _ONE), own, other))


@inlined
def _softmax(
    row: Any, q: Any, k: Any, empty: Any, at: int, size: int, shifts: Any, like: Group
) -> None:
    for n, shift in enumerate(shifts):
        store(row, n * LANES, load(empty, at + shift, 0, _ONE))
    _dots(row, q, k, at, size, shifts, like)
    top, total = load(row, 0, 0, _ONE), zeros(_ONE)
    for n in range(0, len(row), LANES):
        top = maximum(top, load(row, n, 0, _ONE))
    for n in range(0, len(row), LANES):
        weight = exp2(subtract(load(row, n, 0, _ONE), top))
        store(row, n, weight)
        total = add_rows(total, weight)
    inverse = divide(divide(total, total), total)
    for n in range(0, len(row), LANES):
        store(row, n, multiply(load(row, n, 0, _ONE), inverse))


@inlined
def _mix(
    sums: Any, weights: Any, rows: Any, planes: Any, at: int, size: int, shifts: Any, like: Group
) -> None:
    """At ``at``, the sum of the shifted ``planes``, each times the weights that ``rows`` names."""
    for first in range(at, len(planes), len(like) * size):
        total = zeros(like)
        for n, shift in enumerate(shifts):
            weight = load(weights, rows[n], 0, _ONE)
            total = add_product(total, load(planes, first + shift, size, like), weight)
        store_apart(sums, first, size, total)


@compiled
def forward(
    qkv: Any, out: Any, like: Group, columns: int, window: int, start: int, stop: int
) -> None:
    """Fill ``out`` for the (image, head) pairs from start to stop."""
    _, tokens, _, heads, channels = qkv.shape
    places, shifts, empty, (low, high, size) = _grid(tokens, columns, window)
    width = channels + -channels % len(like)
    q, k, v, mixed = aligned(4 * width * size).reshape(4, -1)
    row, in_row = aligned(len(shifts) * LANES), np.arange(len(shifts)) * LANES
    scale = math.log2(math.e) / math.sqrt(channels)  # scores become powers of two
    for task in range(start, stop):
        image, head = task // heads, task % heads
        for part, planes in enumerate((q, k, v)):
            _to_planes(planes, qkv[image, :, part, head], places, size, 1.0 if part else scale)
        for at in range(low, high, LANES):
            _softmax(row, q, k, empty, at, size, shifts, like)
            _mix(mixed, row, in_row, v, at, size, shifts, like)
        _to_tokens(mixed, out[image, :, head], places, size, 1.0)


@compiled
def backward(
    qkv: Any, d_out: Any, d_qkv: Any, like: Group, columns: int, window: int, start: int, stop: int
) -> None:
    """Fill ``d_qkv``. The weights are formed again, and kept for one head at a time."""
    _, tokens, _, heads, channels = qkv.shape
    places, shifts, empty, (low, high, size) = _grid(tokens, columns, window)
    width = channels + -channels % len(like)
    q, k, v, g, d_q, d_k, d_v = aligned(7 * width * size).reshape(7, -1)
    row, slopes = aligned(len(shifts) * LANES), aligned(len(shifts) * LANES)
    weights, d_scores = aligned(len(shifts) * size), aligned(len(shifts) * size)
    in_row, back = np.arange(len(shifts)) * LANES, -shifts
    of_key = np.arange(len(shifts)) * size - shifts  # the queries in whose window a key lies
    root = 1 / math.sqrt(channels)
    scale = math.log2(math.e) * root
    for task in range(start, stop):
        image, head = task // heads, task % heads
        for part, planes in enumerate((q, k, v)):
            _to_planes(planes, qkv[image, :, part, head], places, size, 1.0 if part else scale)
        _to_planes(g, d_out[image, :, head], places, size, 1.0)
        for at in range(low, high, LANES):
            _softmax(row, q, k, empty, at, size, shifts, like)
            slopes[:] = 0
            _dots(slopes, g, v, at, size, shifts, like)
            drift = zeros(_ONE)
            for n in in_row:
                drift = add_product(drift, load(row, n, 0, _ONE), load(slopes, n, 0, _ONE))
            for i, n in enumerate(in_row):
                weight = load(row, n, 0, _ONE)
                slope = multiply(subtract(load(slopes, n, 0, _ONE), drift), weight)
                store(slopes, n, slope)
                store(weights, i * size + at, weight)
                store(d_scores, i * size + at, slope)
            _mix(d_q, slopes, in_row, k, at, size, shifts, like)
        for at in range(low, high, LANES):
            _mix(d_k, d_scores[at:], of_key, q, at, size, back, like)
            _mix(d_v, weights[at:], of_key, g, at, size, back, like)
        for part, (planes, factor) in enumerate(((d_q, root), (d_k, math.log(2)), (d_v, 1.0))):
            _to_tokens(planes, d_qkv[image, :, part, head], places, size, factor)
