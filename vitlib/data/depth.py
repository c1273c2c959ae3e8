"""Bring samples deeper than 8 bits to 8, by the rule in docs/inputs.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# For "integer" and for "float" samples, the values that become black and white.
Scale = Mapping[str, Sequence[float]]


class Span(NamedTuple):
    """The finite values that occur in one image, or in many."""

    kind: str
    low: float
    high: float

    def levels(self, scale: Scale | None = None) -> list[float]:
        """Black and white: those of ``scale``, or else those that suit these values."""
        kind, low, high = self
        if scale and kind in scale:
            return list(scale[kind])
        if kind == "integer" and low >= 0 and high < 2**16:
            return [0.0, next(2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)]
        if (low >= 0 and 1 / 16 <= high <= 1) or low == high == 0:
            return [0.0, 1.0]
        return [low, high] if low < high else [low - abs(low), low + abs(low)]


@dataclass(frozen=True)
class Samples:
    values: np.ndarray
    nodata: np.ndarray | None = None  # where the file says that nothing was measured

    @property
    def span(self) -> Span:
        known = self.values if self.nodata is None else self.values[~self.nodata]
        if floats := known.dtype.kind == "f":
            known = known[np.isfinite(known)]
        if known.size == 0:
            raise ValueError("it holds no finite value")
        return Span("float" if floats else "integer", float(known.min()), float(known.max()))

    def to_8_bits(self, scale: Scale | None = None) -> np.ndarray:
        black, white = self.span.levels(scale)
        work: np.ndarray = self.values.astype("f4" if self.values.dtype.itemsize <= 2 else "f8")
        if self.nodata is not None:
            work[self.nodata] = black
        scaled = np.nan_to_num((work - black) * (255 / (white - black)))
        return scaled.clip(0, 255).round().astype(np.uint8)
