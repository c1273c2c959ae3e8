"""Tell class folders from the splits and wrappers around them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from vitlib.errors import VitlibError, listing
from vitlib.inputs.naming import NAME, label_hint, read_paths
from vitlib.inputs.scan import Scan, clean, name_in, some, some_paths

_WORDS = {
    "train": "train training entrainement entraînement entrenamiento treino 训练 训练集",
    "val": "val valid validate validation dev validacion validación validação 验证 验证集",
    "test": "test testing prueba teste 测试 测试集",
    # Classes have these names too, so they mean a split only beside another.
    "eval": "eval evaluation holdout heldout pred predict prediction unlabeled unlabelled fold",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_FILLER = "set|sets|data|dataset|image|images|img|imgs|photos|files|dir|folder|split|label|labels"
_SHEETS = (".csv", ".tsv", ".xlsx", ".jsonl")
_MAIN = {"train", "val", "test"}


class SplitName(NamedTuple):
    kind: str
    rest: tuple[str, ...]  # the other words of its name


@lru_cache(maxsize=4096)
def as_split(name: str) -> SplitName | None:
    """How ``name`` reads as that of a split: train, TestSet, seg_train, val2017."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean(name)).casefold()
    joined = re.sub(r"\b(hold|held)[ _-]out", r"\1out", spaced)
    words = [re.sub(f"(?:{_FILLER})$", "", word) for word in re.findall(r"[^\W\d_]+", joined)]
    if not (places := [index for index, word in enumerate(words) if word in _KINDS]):
        return None
    kind = _KINDS[words.pop(places[-1])]
    return SplitName(kind, tuple(filter(None, words)))


def split_kind(name: str) -> str | None:
    """train, val or test, for a name that says nothing else."""
    split = as_split(name)
    return split.kind if split and not split.rest and split.kind in _MAIN else None


def is_container(name: str) -> bool:
    return bool(re.fullmatch(f"(?:{_FILLER})", name, re.IGNORECASE))


def _splits(names: Collection[str], nested: Collection[str], inner: bool) -> list[str]:
    """Those sibling folders that are splits. One called train may as well hold railway trains."""
    marked = {name: split for name in names if (split := as_split(name))}
    kinds = defaultdict(set)
    for split in marked.values():
        kinds[split.rest].add(split.kind)
    if len(marked) == len(names):
        if len(set().union(*kinds.values())) > 1:
            return sorted(names)
        if set(nested) == set(names) and (set(kinds) == {()} if len(names) > 1 else not inner):
            return sorted(names)  # train1 and train2, or seg_train alone
    paired = {rest for rest, own in kinds.items() if len(own & _MAIN) > 1}
    # Beside other folders, test1 is more likely the counterpart of control.
    lone = (
        n for n in nested if split_kind(n) == "train" or (split_kind(n) and n.lower() in _KINDS)
    )
    if paired or (not inner and any(lone)):
        return sorted(name for name, split in marked.items() if split.rest in (paired or {()}))
    return []


def _width(name: str, children: Mapping[str, set[str]]) -> int:
    """How many folders a split takes up: an archive unpacks as train/train, or train/images."""
    if len(children[name]) != 1:
        return 1
    (child,) = children[name]
    outer, inner = as_split(name), as_split(child)
    doubled = outer and inner and outer.kind == inner.kind
    is_class = any(child in own and len(own) > 1 for own in children.values())
    return 2 if (doubled or is_container(child)) and not is_class else 1


def _peel(root: Path, folders: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], int]:
    """For each folder of images, how many of its leading parts lie above the classes."""
    depth = dict.fromkeys(folders, 0)
    settled, inner = dict(depth), False
    while rests := {folder: folder[at:] for folder, at in depth.items() if folder[at:]}:
        children: dict[str, set[str]] = defaultdict(set)
        for rest in rests.values():
            children[rest[0]].update(rest[1:2])
        splits = _splits(children, {name for name in children if children[name]}, inner)
        if splits and (strays := sorted(set(children) - set(splits))):
            raise VitlibError(
                f"{root} is ambiguous: {some(splits)} look like splits, but these beside them do "
                f"not:{listing(strays)}\nMove them, or give a label sheet with --labels."
            )
        if not splits and len(children) > 1:
            break
        widths = {name: _width(name, children) for name in splits}
        for folder, rest in rests.items():
            depth[folder] += widths.get(rest[0], 1)
        # A lone folder is a wrapper only if splits lie below it; otherwise it is the one class.
        if splits:
            settled, inner = dict(depth), True
    return settled


def by_path(root: Path, found: Scan, rule: str | None, notes: list[str]) -> dict[Path, str]:
    """The class of each image that has one: by ``rule``, or its first folder below the splits."""
    folders = {path: path.parts[len(root.parts) : -1] for path in (*found.images, *found.broken)}
    names = [name_in(root, path) for path in folders]
    depth = {} if rule and rule.startswith(NAME) else _peel(root, set(folders.values()))
    below = [list(map(clean, own[depth.get(own, 0) :])) for own in folders.values()]
    if not rule and not any(below):
        sheets = [path for path in found.others if path.suffix.lower() in _SHEETS]
        raise VitlibError(
            f"The images in {root} have no labels"
            + (": folders such as train and test are splits" if any(depth.values()) else "")
            + ". Put them in one folder per class, or give --labels: a sheet, or name:REGEX."
            + (f" These may be sheets: {some_paths(root, sheets)}." if sheets else "")
            + label_hint([name.rpartition("/")[2] for name in names])
        )
    labels = read_paths("--labels", rule or "folder:1", names, below)
    if not rule:
        labels = _without_dummies([own[: depth[own]] for own in folders.values()], labels, notes)
        if deeper := [name for name, own in zip(names, below, strict=True) if own[1:]]:
            notes.append(
                f"Images in deeper folders, like {deeper[0]}, belong to the class above them. "
                "With --labels folder, the innermost folder is the class."
            )
        above, taken = {own[:at] for own, at in depth.items() if own[at:]}, set(labels)
        beside = (path for path in found.folders if path.parts[len(root.parts) : -1] in above)
        if empty := [path for path in beside if clean(path.name) not in taken]:
            notes.append(f"Folders without images are no classes: {some_paths(root, empty)}.")
    return {path: label for path, label in zip(folders, labels, strict=True) if label}


def _without_dummies(
    above: Sequence[tuple[str, ...]], labels: Sequence[str], notes: list[str]
) -> list[str]:
    """Keras and ImageFolder need a folder even for unlabelled images: test/unknown/ is no class."""
    held: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for split, label in zip(above, labels, strict=True):
        held[split] |= {label} - {""}
    kinds = {split: {x.kind for x in map(as_split, split) if x} for split in held}
    if not (trained := set[str]().union(*(held[x] for x in held if kinds[x] & {"train", "val"}))):
        return list(labels)
    dummies = {name for own in held.values() if len(own) == 1 for name in own - trained}
    if dummies:
        notes.append(
            f"These are the only folder of their split, and no class: {some(sorted(dummies))}."
        )
    if others := set(labels) - trained - dummies - {""}:
        notes.append(f"These classes have no training images of their own: {some(sorted(others))}.")
    return ["" if label in dummies else label for label in labels]


def _other_folders(names: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """The folders in each image's path, less that of its class and those that all share."""
    paths = []
    for name, label in zip(names, labels, strict=True):
        folders = [part.strip() for part in name.split("/")[:-1]]
        if own := [i for i, part in enumerate(folders) if part.casefold() == label.casefold()]:
            del folders[own[-1]]
        paths.append(folders)
    shared = set(paths[0]).intersection(*paths)
    return [[part for part in folders if part not in shared] for folders in paths]


def _split_folders(paths: list[list[str]]) -> dict[str, str]:
    """The kind of each folder that is a split, at whatever depth."""
    marked = {part: split for part in set().union(*paths) if (split := as_split(part))}
    rests = Counter(split.rest for split in set(marked.values()))
    return {part: own.kind for part, own in marked.items() if not own.rest or rests[own.rest] > 1}


def pooling(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """A note, if the images come from several splits."""
    kinds = _split_folders(_other_folders(names, labels))
    if len(kinds) < 2 and not _MAIN & set(kinds.values()):
        return []
    note = f"The splits were pooled ({some(sorted(kinds))}): cross-validation draws its own."
    if "test" in kinds.values():
        note += " To keep the test images apart as a hold-out, give their folder with --test."
    return [note]


def subfolders(names: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """For each image the folders that are no split, class or wrapper."""
    paths = _other_folders(names, labels)
    skipped = {*_split_folders(paths), *filter(is_container, set().union(*paths))}
    return [[part for part in folders if part not in skipped] for folders in paths]
