"""What one decoding tells of each image, kept so that no later look decodes it again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image

from vitlib.data.cache import RowCache, chunks, in_threads
from vitlib.data.dataset import DECODING, FileImages, pixel_cache
from vitlib.data.decoded import MAKE, MODEL, TAKEN, Decoded
from vitlib.data.depth import Scale, Span
from vitlib.data.images import decoding, resized
from vitlib.errors import VitlibError
from vitlib.inputs.patterns import SIGNATURE, signature
from vitlib.inputs.scan import some_paths
from vitlib.progress import Progress

FACTS = np.dtype(
    [
        ("signature", "<f4", SIGNATURE),
        ("size", "<i4", 2),
        ("format", "S24"),
        ("camera", "S48"),
        ("day", "<i4"),  # an ordinal; 0 if the file has no date
        ("kind", "S8"),  # with ``values``, the span of a deep image
        ("values", "<f8", 2),
    ]
)


def read_facts(
    paths: Sequence[Path], keys: Sequence[bytes], image_size: int | None = None
) -> tuple[np.ndarray, dict[int, str]]:
    """The facts of the readable images, and by position why the others are not."""
    errors = {}
    facts = RowCache(f"facts-{DECODING}", (), FACTS)
    caches = [facts, *([pixel_cache(image_size)] if image_size else [])]

    def decode(index: int) -> list[np.ndarray]:
        try:
            with decoding(paths[index]) as decoded:
                image = decoded.rgb()
        except VitlibError as error:
            errors[keys[index]] = str(error).removeprefix(f"Cannot read {paths[index]}: ")
            return []
        return [_facts(decoded, image), *([resized(image, image_size)] if image_size else [])]

    todo = sorted({index for cache in caches for index in cache.missing(keys)})
    progress = Progress("reading images", len(todo))
    for chunk in chunks(todo, 256):
        results = zip(chunk, in_threads(decode, chunk), strict=True)
        rows = {keys[index]: arrays for index, arrays in results if arrays}
        for place, cache in enumerate(caches):
            cache.put({key: arrays[place] for key, arrays in rows.items()})
        progress.advance(len(chunk))
    good = [key for key in keys if key not in errors]
    why = {index: errors[key] for index, key in enumerate(keys) if key in errors}
    return facts.read(good) if good else np.empty(0, FACTS), why


def _facts(decoded: Decoded, image: Image.Image) -> np.ndarray:
    make, model, taken = (str(decoded.tags.get(code) or "") for code in (MAKE, MODEL, TAKEN))
    camera = " ".join(dict.fromkeys(re.findall(r"[!-~]+", f"{make} {model}")))
    day = 0
    with suppress(ValueError):
        day = date.fromisoformat(taken[:10].replace(":", "-")).toordinal()
    kind, *values = decoded.span or ("", 0, 0)
    row = (signature(image), image.size, decoded.format, camera, day, kind, values)
    return np.array(row, FACTS)


def on_one_scale(images: FileImages, given: Scale | None = None) -> FileImages:
    """The same files, the deep ones on their shared or the given scale. Others are not read."""
    rows = [row for row, path in enumerate(images.paths) if _may_be_deep(path)]
    facts, errors = read_facts([images.paths[i] for i in rows], [images.keys[i] for i in rows])
    good, deep = np.delete(np.array(rows, int), [*errors]), facts["kind"] != b""
    return one_scale(images, good[deep].tolist(), facts[deep], given)[0] if deep.any() else images


def _may_be_deep(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(25)
    return not re.match(rb"\xff\xd8|BM|GIF|RIFF|\x89PNG.{20}[^\x10]", head, re.DOTALL)


def shared_scale(spans: Iterable[Span]) -> Scale:
    """The levels that the images would get as parts of one image."""
    values: dict[str, list[float]] = defaultdict(list)
    for span in spans:
        values[span.kind] += [span.low, span.high]
    return {kind: Span(kind, min(own), max(own)).levels() for kind, own in sorted(values.items())}


def one_scale(
    images: FileImages, rows: Sequence[int], facts: np.ndarray, given: Scale | None = None
) -> tuple[FileImages, list[str]]:
    """The images on the scale that the deep ones share, and notes. ``facts`` are of ``rows``."""
    known = list(zip(rows, facts[["kind", "values"]].tolist(), strict=True))
    spans = {row: Span(kind.decode(), *values.tolist()) for row, (kind, values) in known if kind}
    scale = shared_scale(spans.values()) if given is None else given
    readings: dict[int, object] = {}
    notes = [
        f"Images with {kind} samples deeper than 8 bits share one scale: "
        f"{black:g} is black, and {white:g} is white."
        for kind, (black, white) in scale.items()
    ]
    faint, clipped = [], []
    for index, span in spans.items():
        black, white = levels = span.levels(scale)
        if levels != span.levels():
            readings[index] = (0, levels)  # in this form it enters the ids of stored runs
        if 0 < span.high - span.low < (white - black) / 32:
            faint.append(images.paths[index])
        if span.low < black or span.high > white:
            clipped.append(images.paths[index])
    cases = {
        "On that scale these show hardly any contrast": faint,
        "These have values beyond that scale, which are clipped": clipped,
    }
    notes += [f"{case}: {some_paths(images.root, own)}." for case, own in cases.items() if own]
    return images.under(scale, readings), notes
