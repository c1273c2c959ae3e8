"""Test images that take no part in any choice."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlib.data.folders.folder import Folder, read_folder
from vitlib.data.folders.naming import from_paths
from vitlib.data.folders.scan import scan
from vitlib.data.folders.sheet import Labelling
from vitlib.errors import VitlibError, listing
from vitlib.own.check.audit import Audit, audit, copies_across, refusal_of
from vitlib.own.scores import Predictions

_LEAST_GROUPS = 5  # fewer say nothing of the spread between groups


@dataclass(frozen=True, eq=False)
class Holdout:
    found: Audit
    labels: np.ndarray  # numbered as the training classes are
    copies: list[tuple[int, int]]  # a position here, and that of its copy among the training images
    shared_groups: list[str]


@dataclass(frozen=True, eq=False)
class Tested(Predictions):
    folds = False
    holdout: Holdout
    unfamiliar: np.ndarray

    @property
    def is_new(self) -> np.ndarray:
        """No training image is a copy of it."""
        return ~np.isin(np.arange(len(self.labels)), [here for here, _ in self.holdout.copies])


def read_holdout(root: Path, given: Labelling, train: Path, labelling: Labelling) -> Folder:
    """``labelling`` is that of the folder ``train``. It serves here too, as far as it can."""
    same = set(given.sheets) <= set(labelling.sheets) and not given.rule
    if (labelling.sheets or labelling.rule) and same and train in root.parents:
        others = [path for path in scan(train).images if not path.is_relative_to(root)]
        with suppress(VitlibError):
            return read_folder(train, labelling, without=others)
    rule = None if given.sheets else given.rule or labelling.rule
    own = replace(labelling, sheets=given.sheets, rule=rule)
    if own.group and (own.sheets or from_paths(own.group)):
        with suppress(VitlibError):
            return read_folder(root, own)
    try:
        return read_folder(root, replace(own, group=None))
    except VitlibError as error:
        raise VitlibError(f"--test: {str(error).replace('--labels', '--test-labels')}") from error


def check_holdout(
    test: Folder, train: Folder, found: Audit, near: bool, image_size: int, skip_unreadable: bool
) -> Holdout:
    classes = found.dataset.classes
    if unknown := [name for name in test.dataset.classes if name not in classes]:
        raise VitlibError(
            f"The test images have classes that the training images lack:{listing(unknown)}\n"
            f"Rename or remove them. The training classes are:{listing(classes)}"
        )
    held = audit(test, near, image_size, found.scale)
    if held.unreadable and not skip_unreadable:
        raise VitlibError(refusal_of(held.unreadable, "test images"))
    numbers = np.array([classes.index(name) for name in held.dataset.classes])
    ours, theirs = (folder.dataset.groups for folder in (test, train))
    shared = [] if ours is None or theirs is None else np.intersect1d(ours, theirs).tolist()
    shared = [name for name in shared if not name.startswith("/")]  # an image that is in no group
    return Holdout(held, numbers[held.dataset.labels], copies_across(found, held, near), shared)


def score_holdout(holdout: Holdout, probabilities: np.ndarray, unfamiliar: np.ndarray) -> Tested:
    groups = holdout.found.dataset.groups
    if groups is None or len(np.unique(groups)) < _LEAST_GROUPS:
        groups = np.arange(len(probabilities))
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    return Tested(holdout.labels, predicted, groups, confidence, probabilities, holdout, unfamiliar)
