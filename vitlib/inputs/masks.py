"""Find the segmentation masks that are published beside photographs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vitlib.data.cache import in_threads
from vitlib.data.images import open_rgb
from vitlib.errors import VitlibError
from vitlib.inputs.duplicates import files_alike
from vitlib.inputs.layout import is_container

_WORD = r"(?:masks?|seg|segmentations?|gt|ground[_ -]?truth|annotations?|(?:tri|seg)?maps?|mattes?)"
_TAIL = re.compile(rf"[_ .-]{_WORD}(?:[_ -]?\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(_WORD, re.IGNORECASE)
_PHOTOGRAPH = (".jpg", ".jpeg")


def find_masks(root: Path, images: Sequence[Path]) -> set[Path]:
    """A mask is named after a photograph, and has a few flat colours where that has many."""
    twins: dict[tuple[str, ...], dict[Path, bool]] = defaultdict(dict)
    for path in images:
        folders, stem = path.parts[len(root.parts) : -1], _TAIL.sub("", path.stem)
        place = [name for name in folders if not _FOLDER.fullmatch(name)]
        named = stem != path.stem or len(place) < len(folders)
        twins[(*(name for name in place if not is_container(name)), stem)][path] = named
    found = in_threads(_masks_among, [files for files in twins.values() if len(files) > 1])
    return {path for masks in found for path in masks}


def _masks_among(files: dict[Path, bool]) -> list[Path]:
    """``files`` says of each namesake whether its name or folder calls it a mask."""
    suspects = [path for path, named in files.items() if named]
    if not suspects and len({path.parent for path in files}) == 1:
        suspects = list(files)  # x.jpg and x.png
    flat = [path for path in suspects if _is_flat(path, files[path])]
    photo = next((p for p in files if flat and p not in flat and not _is_flat(p, False)), None)
    # A drawing may be saved in two formats.
    return [path for path in flat if photo and (files[path] or not files_alike(path, photo))]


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
