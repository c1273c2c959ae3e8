"""Test images that take no part in any choice."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlib.errors import VitlibError, listing
from vitlib.inputs.folder import Folder, read_folder
from vitlib.inputs.naming import from_paths
from vitlib.inputs.overlap import copies, in_groups_of
from vitlib.inputs.scan import scan
from vitlib.inputs.sheet import Labelling
from vitlib.own.check.audit import Audit, audit, refusal_of
from vitlib.own.scores import Guesses, Predictions


@dataclass(frozen=True, eq=False)
class Holdout:
    found: Audit
    labels: np.ndarray  # numbered as the training classes are
    groups: np.ndarray
    groups_unknown: bool  # the training images have groups, and these images do not name theirs
    left_out: list[str]  # training images that have a copy or their group here


@dataclass(frozen=True, eq=False)
class HeldGuesses(Guesses):
    folds = False


@dataclass(frozen=True, eq=False)
class Tested(Predictions):
    folds = False
    holdout: Holdout
    unfamiliar: np.ndarray
    others: dict[str, HeldGuesses]  # of the arms that were not saved

    @property
    def baseline(self) -> HeldGuesses:
        commonest = np.full_like(self.labels, np.bincount(self.labels).argmax())
        return HeldGuesses(self.labels, commonest, self.groups)


def read_holdout(root: Path, given: Labelling, train: Path, labelling: Labelling) -> Folder:
    """``labelling`` is that of the folder ``train``. It serves here too, as far as it can."""
    same = set(given.sheets) <= set(labelling.sheets) and not given.rule
    if (labelling.sheets or labelling.rule) and same and train in root.parents:
        others = [path for path in scan(train).images if not path.is_relative_to(root)]
        with suppress(VitlibError):
            return read_folder(train, labelling, without=others)
    rule = None if given.sheets else given.rule or labelling.rule
    own, cause = replace(labelling, sheets=given.sheets, rule=rule), "It has no sheet."
    if own.group and (own.sheets or from_paths(own.group)):
        try:
            return read_folder(root, own)
        except VitlibError as error:
            cause = str(error)
    try:
        folder = read_folder(root, replace(own, group=None))
    except VitlibError as error:
        raise VitlibError(f"--test: {str(error).replace('--labels', '--test-labels')}") from error
    unread = [f"--group {own.group} does not fit the hold-out. {cause}"] if own.group else []
    return replace(folder, notes=folder.notes + unread)


def check_holdout(
    test: Folder, train: Folder, found: Audit, near: bool, image_size: int, skip_unreadable: bool
) -> tuple[Holdout, Audit]:
    """Also returns the training images, less all that would give the hold-out away."""
    classes = found.dataset.classes
    if unknown := [name for name in test.dataset.classes if name not in train.dataset.classes]:
        raise VitlibError(
            f"The test images have classes that the training images lack:{listing(unknown)}\n"
            f"Rename or remove them. The training classes are:{listing(classes)}"
        )
    held = audit(test, near, image_size, found.scale)
    if held.unreadable and not skip_unreadable:
        raise VitlibError(refusal_of(held.unreadable, "test images"))
    numbers = np.array([classes.index(x) if x in classes else -1 for x in held.dataset.classes])
    if not (known := numbers[held.dataset.labels] >= 0).any():
        raise VitlibError("The test images are all of classes that are too small to train.")
    held = held.only(known, "Left out, as their class is too small to train")

    named = train.dataset.groups
    shared = in_groups_of(
        named if named is None else named[found.dataset.rows], test.dataset.groups
    )
    groups, own = found.dataset.groups, held.dataset.groups
    assert groups is not None and own is not None
    ours, theirs = np.split(copies(found.dataset, held.dataset, near=near), [len(groups)])
    seen = np.isin(groups, groups[np.isin(ours, theirs) | shared])
    if set(found.dataset.labels[~seen]) != set(found.dataset.labels):
        raise VitlibError(
            f"{seen.sum():,} training images have a copy or their group in the hold-out, and "
            "without them a class has none left. Keep other images or groups aside."
        )
    unknown_groups = named is not None and test.dataset.groups is None
    # For all we know they are one group, of which no interval can say much.
    own = np.zeros_like(own) if unknown_groups else own
    left_out = [found.names[index] for index in np.flatnonzero(seen)]
    holdout = Holdout(held, numbers[held.dataset.labels], own, unknown_groups, left_out)
    return holdout, found.only(
        ~seen, "Left out, as they have a copy or their group in the hold-out"
    )


def score_holdout(
    holdout: Holdout,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    unfamiliar: np.ndarray,
    others: dict[str, np.ndarray],
) -> Tested:
    labels, groups = holdout.labels, holdout.groups
    rivals = {name: HeldGuesses(labels, answers, groups) for name, answers in others.items()}
    return Tested(labels, predicted, groups, probabilities, holdout, unfamiliar, rivals)
