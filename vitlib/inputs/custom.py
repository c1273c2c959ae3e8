"""A data set from what a user has in memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from vitlib.data.dataset import ArrayImages, Dataset, FileImages, Pictures
from vitlib.errors import VitlibError
from vitlib.inputs.facts import on_one_scale
from vitlib.inputs.items import read_items


def _as_array(images: Any) -> np.ndarray:
    """N×S×S or N×S×S×3, and safe from the caller's edits."""
    if hasattr(images, "shape") and len(images.shape) > 1:
        array = np.asarray(images.detach().cpu() if hasattr(images, "detach") else images)
        array = array.copy() if array.flags.writeable else array
    else:
        each = [np.asarray(x.convert("RGB") if isinstance(x, Image.Image) else x) for x in images]
        if len(shapes := sorted({x.shape for x in each})) > 1:
            raise VitlibError(
                f"Images in memory must have one size, and these have {shapes[0]} and {shapes[1]}. "
                "Resize them, or give files."
            )
        array = np.stack(each)
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[2] == array.shape[3] > 3:
        array = np.ascontiguousarray(array.transpose(0, 2, 3, 1))  # from PyTorch's N×C×S×S
    array = array[..., 0] if array.shape[3:] == (1,) else array
    if (
        array.dtype != np.uint8
        or array.shape[2:] not in (array.shape[1:2], (*array.shape[1:2], 3))
        or array.ndim < 3
    ):
        raise VitlibError(
            f"Images in an array must be square, gray or RGB, and uint8; these are "
            f"{array.dtype} of shape {array.shape[1:]}. Convert them, or give files."
        )
    return array


def _as_groups(groups: ArrayLike) -> np.ndarray:
    given = np.array(groups, object)
    if not (unknown := pd.isna(given)).any() and len(set(map(type, given))) == 1:
        return np.array(given.tolist())
    return np.array([f"/{n}" if unknown[n] else str(group) for n, group in enumerate(given)])


def _unpaired(items: Any) -> tuple[Any, list[Any], Pictures | None, Any]:
    """Of a data set of (image, label): its files, its labels, any pixels read, and its classes."""
    pictures = None
    transforms = [getattr(items, key, None) for key in ("transform", "target_transform")]
    if hasattr(items, "samples") and transforms == [None, None]:  # torchvision's ImageFolder
        images, labels = ([pair[place] for pair in items.samples] for place in (0, 1))
    else:
        images, (pictures, labels) = items, read_items(items)
    named = items
    while not hasattr(named, "classes") and hasattr(named, "dataset"):  # a Subset
        named = named.dataset
    return images, labels, pictures, getattr(named, "classes", ())


def make_dataset(
    name: str, images: Any, labels: Any = None, groups: Any = None, caveat: str = ""
) -> Dataset:
    """A data set from what you have at hand.

    Args:
        images: Files; or uint8 squares of one size, in an array, a tensor or a list; or, without
            ``labels``, a data set whose items are an image and its label, as in torchvision.
        labels: Names or numbers.
        groups: No split divides one. An image whose group is None stands alone.
        caveat: Is shown with every result.
    """
    held: Pictures | None = None
    known: Any = ()
    if labels is None and isinstance(images, Dataset):
        named = replace(images, name=name, caveat=caveat or images.caveat, built_in=False)
        if groups is not None and len(groups) != len(images):
            raise VitlibError(f"{len(images)} images need a group each, not {len(groups)}.")
        return named if groups is None else replace(named, groups=_as_groups(groups))
    if labels is None and len(images):
        images, labels, held, known = _unpaired(images)
    labels, groups = (x.tolist() if hasattr(x, "detach") else x for x in (labels, groups))
    columns = [np.array(each) for each in (labels, groups) if each is not None]
    if not len(images) or any(each.shape != (len(images),) for each in columns):
        shapes = " and ".join(str(each.shape) for each in columns)
        raise VitlibError(f"{len(images)} images need a label (and group) each, not {shapes}.")
    if unknown := np.flatnonzero(pd.isna(np.array(labels, object))).tolist():
        raise VitlibError(f"{len(unknown)} images have no label, such as number {unknown[0]}.")
    if held is None and not isinstance(next(iter(images)), str | os.PathLike):
        held = ArrayImages(_as_array(images))
    elif held is None:
        paths = [Path(path).expanduser().absolute() for path in images]
        if absent := [path for path in paths if not path.is_file()]:
            raise VitlibError(f"{len(absent)} of the images do not exist, such as {absent[0]}.")
        held = on_one_scale(FileImages(Path(os.path.commonpath(paths)), paths))
    names, numbers = np.unique(columns[0], return_inverse=True)
    if (
        names.dtype.kind == "i"
        and names.min() >= 0
        and names.max() < len(set(map(str, known))) == len(known)
    ):
        names = np.array([str(known[number]) for number in names])
    return Dataset(
        name,
        held,
        np.arange(len(numbers)),
        numbers.astype(np.int64),
        [str(each) for each in names],
        groups=None if groups is None else _as_groups(groups),
        task=f"{len(names)} classes",
        caveat=caveat,
    )
