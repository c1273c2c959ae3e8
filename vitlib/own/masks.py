"""Find the segmentation masks that are published beside photographs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vitlib.data.cache import in_threads
from vitlib.data.images import open_rgb
from vitlib.errors import VitlibError
from vitlib.own.layout import is_container

_WORD = r"(?:masks?|seg|segmentations?|gt|ground[_ -]?truth|annotations?|trimaps?)"
_TAIL = re.compile(rf"[_ .-]{_WORD}(?:[_ -]?\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(_WORD, re.IGNORECASE)
_PHOTOGRAPH = (".jpg", ".jpeg")


def find_masks(images: Sequence[Path]) -> set[Path]:
    """A mask is named after a photograph, and has a few flat colours where that has many."""
    twins: dict[tuple[str, ...], list[tuple[Path, bool]]] = defaultdict(list)
    for path in images:
        *above, folder = path.parts[:-1]
        stem, apart = _TAIL.sub("", path.stem), bool(_FOLDER.fullmatch(folder))
        place = above if apart or is_container(folder) else [*above, folder]
        twins[(*place, stem)].append((path, apart or stem != path.stem))

    def among(files: list[tuple[Path, bool]]) -> list[Path]:
        flat = [path for path, named in files if _is_flat(path, named)]
        return flat if len(flat) < len(files) else []

    return {p for own in in_threads(among, [t for t in twins.values() if len(t) > 1]) for p in own}


def _is_flat(path: Path, named_as_mask: bool) -> bool:
    if path.suffix.lower() in _PHOTOGRAPH and not named_as_mask:
        return False
    try:
        image = open_rgb(path)
    except VitlibError:
        return False  # the audit reports it
    shades = image.convert("L").histogram()  # JPEG blurs the edges of a black and white mask
    stark = named_as_mask and sum(shades[16:240]) < 0.05 * sum(shades)
    return stark or image.getcolors(32) is not None
