"""Where a trained Mha2d looks, from the maps that seed 0 stores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from vitlib.report.blocks import Block, pictures
from vitlib.report.tables import groups
from vitlib.runs.frame import select
from vitlib.runs.store import read_predictions

_SIDE, _MOST = 160, 4  # pixels; doublings from an even share to the end of the scale
_RAMP = np.array([(33, 102, 172), (247, 247, 247), (178, 24, 43)])
_SCALE = (
    '<p class="vl-scale">1/16 of an even share<span style="background: linear-gradient(to right, '
    + ", ".join(f"rgb({r} {g} {b})" for r, g, b in _RAMP)
    + ')"></span>16 times it</p>'
)


def _enlarged(pixels: np.ndarray, query: np.ndarray | None, margin: int) -> Image.Image:
    """With a frame round the query's patch."""
    image = Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
    if query is not None:
        corners = np.r_[query[::-1], query[::-1] + 2 * margin + 1] * _SIDE / len(pixels)
        ImageDraw.Draw(image).rectangle(corners.tolist(), outline="#00c853", width=3)
    return image


def _map(picture: np.ndarray, weights: np.ndarray, query: np.ndarray | None) -> Image.Image:
    """Each weight lies at its patch's centre, and the digit shows through as a shadow."""
    margin = (len(picture) - len(weights)) // 2
    doublings = np.log2(np.maximum(weights * weights.size, 2.0**-_MOST))
    colours = np.dstack([np.interp(doublings, (-_MOST, 0, _MOST), part) for part in _RAMP.T])
    framed = np.pad(colours, ((margin, margin), (margin, margin), (0, 0)), constant_values=200)
    ink = np.clip((picture.min(2, keepdims=True) / 255 - 0.7) / 0.3, 0, 1)  # backgrounds are dimmer
    return _enlarged((framed * (1 - 0.45 * ink)).astype(np.uint8), query, margin)


def attention_maps(runs: pd.DataFrame) -> Iterator[Block]:
    """Of the first setting's run with the most backgrounds, on two stand-in pictures."""
    for setting, own in groups(select(runs, {"family": "Mha2d", "seed": 0}), "setting"):
        run = own.sort_values("backgrounds").iloc[-1]
        arrays, items = read_predictions(run["folder"]), []
        for index, picture in enumerate(arrays["attention_pictures"][:2]):
            maps = [(arrays["attention"][index], None, "All queries, averaged")]
            if "attention_queries" in arrays:  # older records hold the average alone
                names = ("A query on the digit", "A query on the background")
                found = (arrays["attention_of_queries"][index], arrays["attention_queries"][index])
                maps = [*zip(*found, names, strict=True), *maps]
            items.append((_enlarged(picture, None, 0), "Input"))
            items += [(_map(picture, w.astype(float), query), name) for w, query, name in maps]
        caption = (
            "The attention that each position receives in the first layer. Any green frame marks "
            "the query's patch, and the digit is shaded in. The inputs are stand-in pictures. "
            f"Seed 0 of {setting}, n = {run['backgrounds']:g}."
        )
        yield Block(f'<div class="vl-maps">{_SCALE}{pictures(items, caption).html}</div>')
        return
