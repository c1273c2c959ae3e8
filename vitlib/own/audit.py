"""What `vitlib check` finds: counts, unreadable files, copies, and what cannot be split."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlib.data.cache import RowCache, chunks, in_threads
from vitlib.data.dataset import DECODING, Dataset, pixel_cache
from vitlib.data.images import open_rgb, resized
from vitlib.errors import VitlibError, listing
from vitlib.own import duplicates
from vitlib.own.folder import Folder
from vitlib.own.scan import clean
from vitlib.progress import Progress


@dataclass(frozen=True)
class Audit:
    dataset: Dataset  # the readable images; its groups join the user's groups and all copies
    names: list[str]
    notes: list[str]
    unreadable: list[str]
    exact: list[list[str]]
    near: list[list[str]]
    conflicts: list[list[str]]

    @property
    def counts(self) -> dict[str, int]:
        classes = self.dataset.classes
        totals = np.bincount(self.dataset.labels, minlength=len(classes))
        return dict(zip(classes, totals.tolist(), strict=True))

    @property
    def findings(self) -> dict[str, list[str]]:
        sets = {
            "Exact duplicates": self.exact,
            "Near duplicates": self.near,
            "Copies with conflicting labels": self.conflicts,
        }
        lines = {
            title: [
                ", ".join(s[:6]) + (f" and {len(s) - 6:,} more" if len(s) > 6 else "")
                for s in found
            ]
            for title, found in sets.items()
        }
        return {"Unreadable files": self.unreadable, **lines}

    def summary(self, limit: int = 20) -> str:
        counts = listing((f"{name}: {count:,}" for name, count in self.counts.items()), 200)
        lines = [
            f"{len(self.dataset):,} images in {len(self.counts)} classes:{counts}",
            *self.notes,
        ]
        for title, found in self.findings.items():
            lines.append(f"{title}: {len(found) or 'none'}{listing(found, limit)}")
        return "\n".join(lines)

    def require_usable(self, folds: int, skip_unreadable: bool) -> None:
        data, problems = self.dataset, []
        assert data.groups is not None
        if self.unreadable and not skip_unreadable:
            problems.append(
                f"{len(self.unreadable)} images are unreadable:{listing(self.unreadable)}\n"
                "Replace them, or pass --skip-unreadable."
            )
        if len(data.classes) < 2:
            problems.append(
                f"There is only one class, {''.join(map(repr, data.classes))}, and a comparison "
                "needs two. If the class folders lie deeper, name the folder that holds them."
            )
        units = {
            n: len(np.unique(data.groups[data.labels == k])) for k, n in enumerate(data.classes)
        }
        least = max(folds, 3)
        if small := [
            f"{n}: {self.counts[n]} images, {u} independent" for n, u in units.items() if u < least
        ]:
            problems.append(
                f"These classes are too small for {folds} folds; each needs {least} independent "
                f"images, where a group or a set of copies counts as one:{listing(small)}\n"
                "Add images, remove the class, or lower --folds. If different images were taken "
                "for copies, pass --no-near-duplicates."
            )
        if problems:
            raise VitlibError("\n".join(problems))


def require_outside(root: Path, *written: Path) -> None:
    for place in written:
        if place.resolve().is_relative_to(root.resolve()):
            raise VitlibError(
                f"{place} lies inside {root}, and vitlib never writes among your images. "
                "Choose another place with --out, or VITLIB_CACHE for the cache."
            )


def unreadable_among(paths: list[Path]) -> dict[Path, str]:
    def error_of(path: Path) -> str:
        try:
            open_rgb(path)
        except VitlibError as error:
            return str(error)
        return ""

    return {p: e for p, e in zip(paths, in_threads(error_of, paths), strict=True) if e}


def audit(folder: Folder, near: bool = True, image_size: int | None = None) -> Audit:
    """With ``image_size``, the same decoding also fills the cache that training will read."""
    signatures, errors = _decode(folder, image_size)
    keys = folder.dataset.keys
    good = np.array([i for i, key in enumerate(keys) if key not in errors], int)
    names = [clean(path.relative_to(folder.root).as_posix()) for path in folder.paths]
    unreadable = [
        f"{name}: {errors[key]}" for name, key in zip(names, keys, strict=True) if key in errors
    ]
    unreadable += [
        f"{clean(path.relative_to(folder.root).as_posix())}: a dead link, or no permission"
        for path in folder.broken
    ]
    if not len(good):
        raise VitlibError(f"No image in {folder.root} can be read:{listing(unreadable)}")
    data, names = folder.dataset.take(good), [names[i] for i in good]

    same = np.unique([key.hex() for key in data.keys], return_inverse=True)[1]
    copies = (
        duplicates.merge(same, duplicates.near_groups(signatures.read(data.keys))) if near else same
    )
    groups = copies if data.groups is None else duplicates.merge(copies, data.groups)
    labelled = [f"{name} ({data.classes[k]})" for name, k in zip(names, data.labels, strict=True)]
    return Audit(
        replace(data, groups=groups),
        names,
        folder.notes,
        unreadable,
        exact=_sets(names, same, np.arange(len(data))),
        near=_sets(names, copies, same),
        conflicts=_sets(labelled, copies, data.labels),
    )


def _sets(names: list[str], groups: np.ndarray, differing: np.ndarray) -> list[list[str]]:
    """The members of each group within which ``differing`` varies."""
    members = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    mixed = (own for own in members.values() if len(own) > 1 and np.ptp(differing[own]))
    return [[names[index] for index in own] for own in mixed]


def _decode(folder: Folder, image_size: int | None) -> tuple[RowCache, dict[bytes, str]]:
    keys, errors = folder.dataset.keys, {}
    signatures = RowCache(f"signatures-{DECODING}", (duplicates.SIGNATURE,), np.float32)
    caches = [signatures, *([pixel_cache(image_size)] if image_size else [])]

    def decode(index: int) -> list[np.ndarray]:
        try:
            image = open_rgb(folder.paths[index])
        except VitlibError as error:
            errors[keys[index]] = str(error).removeprefix(f"Cannot read {folder.paths[index]}: ")
            return []
        return [duplicates.signature(image), *([resized(image, image_size)] if image_size else [])]

    todo = sorted({index for cache in caches for index in cache.missing(keys)})
    progress = Progress("reading images", len(todo))
    for chunk in chunks(todo, 256):
        decoded = zip(chunk, in_threads(decode, chunk), strict=True)
        rows = {keys[index]: arrays for index, arrays in decoded if arrays}
        for place, cache in enumerate(caches):
            cache.put({key: arrays[place] for key, arrays in rows.items()})
        progress.advance(len(chunk))
    return signatures, errors
