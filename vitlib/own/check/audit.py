"""What `vitlib check` finds: counts, unreadable files, copies, and what cannot be split."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vitlib.data.cache import in_threads
from vitlib.data.dataset import Dataset
from vitlib.data.depth import Scale
from vitlib.data.images import open_rgb
from vitlib.errors import VitlibError, listing
from vitlib.inputs import duplicates
from vitlib.inputs.facts import one_scale, read_facts
from vitlib.inputs.folder import Folder
from vitlib.inputs.naming import label_hint
from vitlib.inputs.scan import name_in, some
from vitlib.own.check.shortcuts import find_shortcuts

_LEAST = 3  # independent images of a class: one each to train, to validate and to test


@dataclass(frozen=True)
class Audit:
    dataset: Dataset  # the readable images; its groups join the user's groups and all copies
    names: list[str]
    notes: list[str]
    unreadable: list[str]
    exact: list[list[str]]
    near: list[list[str]]
    conflicts: list[list[str]]
    shortcuts: list[str]
    scale: Scale  # of the deep images, if there are any
    facts: np.ndarray = field(repr=False)

    @property
    def uneven(self) -> bool:
        return max(self.counts.values()) >= 2 * min(self.counts.values())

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
        lines = {title: [some(own, 6) for own in found] for title, found in sets.items()}
        shortcuts = {"Shortcuts": self.shortcuts} if self.shortcuts else {}
        return {"Unreadable files": self.unreadable, **lines, **shortcuts}

    def only(self, kept: np.ndarray, why: str) -> "Audit":
        """These images, and a note that names the others."""
        if kept.all():
            return self
        names = np.array(self.names, object)
        note = f"{why} ({(~kept).sum():,}): {some(names[~kept].tolist())}."
        data, notes = self.dataset.take(np.flatnonzero(kept)), [*self.notes, note]
        return replace(
            self, dataset=data, names=[*names[kept]], notes=notes, facts=self.facts[kept]
        )

    def without_tiny_classes(self) -> "Audit":
        """No number of folds suits them. If they hold most images, the labels are amiss."""
        sizes, labels = np.array([*self.counts.values()]), self.dataset.labels
        enough = sizes >= _LEAST
        if enough.all() or enough.sum() < 2 or sizes[enough].sum() < sizes.sum() / 2:
            return self
        classes = np.array(self.dataset.classes, object)
        why = (
            f"Left out, as the classes {some(classes[~enough].tolist())} have under {_LEAST} images"
        )
        rest = self.only(enough[labels], why)
        numbers, kept = (enough.cumsum() - 1)[rest.dataset.labels], [*classes[enough]]
        data = replace(rest.dataset, labels=numbers, classes=kept, task=f"{len(kept)} classes")
        return replace(rest, dataset=data)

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
            problems.append(refusal_of(self.unreadable))
        if len(data.classes) < 2:
            problems.append(
                f"There is only one class, {''.join(map(repr, data.classes))}, and a comparison "
                "needs two. If the class folders lie deeper, name the folder that holds them."
                + label_hint(self.names)
            )
        pairs = np.unique(np.stack([data.labels, data.groups]), axis=1)
        units, least = np.bincount(pairs[0], minlength=len(data.classes)), max(folds, _LEAST)
        sizes = zip(self.counts.items(), units, strict=True)
        if small := [f"{name}: {n} images, {u} independent" for (name, n), u in sizes if u < least]:
            fewer = f", or use --folds {units.min()}" if units.min() >= _LEAST else ""
            problems.append(
                f"These classes are too small for {folds} folds; each needs {least} independent "
                f"images, where a group or a set of copies counts as one:{listing(small)}\n"
                f"Add images, or remove the class{fewer}. If different images were taken "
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


def refusal_of(errors: Collection[str], images: str = "images") -> str:
    remedy = "Replace them, or pass --skip-unreadable."
    return f"{len(errors)} {images} are unreadable:{listing(errors)}\n{remedy}"


def unreadable_among(paths: list[Path]) -> dict[Path, str]:
    def error_of(path: Path) -> str:
        try:
            open_rgb(path)
        except VitlibError as error:
            return str(error)
        return ""

    return {p: e for p, e in zip(paths, in_threads(error_of, paths), strict=True) if e}


def audit(
    folder: Folder, near: bool = True, image_size: int | None = None, scale: Scale | None = None
) -> Audit:
    """With ``image_size``, the same decoding also fills the cache that training will read.

    A hold-out is given the ``scale`` of the folder that was trained on.
    """
    facts, errors = read_facts(folder.images.paths, folder.dataset.keys, image_size)
    names = [name_in(folder.root, path) for path in folder.images.paths]
    unreadable = [f"{names[index]}: {error}" for index, error in errors.items()]
    unreadable += [
        f"{name_in(folder.root, p)}: a dead link, or no permission" for p in folder.broken
    ]
    if not len(facts):
        raise VitlibError(f"No image in {folder.root} can be read:{listing(unreadable)}")
    good = [index for index in range(len(names)) if index not in errors]
    data, names = folder.dataset.take(np.array(good)), [names[index] for index in good]

    same = duplicates.identical(data.keys)
    alike = duplicates.alike(facts["signature"], names, _classes(data)) if near else None
    copies = same if alike is None else duplicates.merge(same, alike)
    groups = copies if data.groups is None else duplicates.merge(copies, data.groups)
    images, notes = one_scale(folder.images, good, facts, scale)
    labelled = [f"{name} ({label})" for name, label in zip(names, _classes(data), strict=True)]
    data = replace(data, images=images, groups=groups)
    return Audit(
        data,
        names,
        folder.notes + notes,
        unreadable,
        exact=_sets(names, same, np.arange(len(data))),
        near=_sets(names, copies, same),
        conflicts=_sets(labelled, copies, data.labels),
        shortcuts=find_shortcuts(data, names, facts),
        scale=images.scale,
        facts=facts,
    )


def _classes(data: Dataset) -> list[str]:
    return [data.classes[label] for label in data.labels]


def _sets(names: list[str], groups: np.ndarray, differing: np.ndarray) -> list[list[str]]:
    """The members of each group within which ``differing`` varies."""
    members = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    mixed = (own for own in members.values() if len(own) > 1 and np.ptp(differing[own]))
    return [[names[index] for index in own] for own in mixed]
