"""Labels and groups that are read from the images' paths, and need no sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from vitlib.errors import VitlibError, listing
from vitlib.inputs.scan import natural, some

FOLDER, NAME = "folder", "name:"
# As in crazing_12.jpg, 0_frog.png, 3_0412.png and 0412_3.png.
_USUAL = (r"^(\D+?)[-_ .(]*\d", r"^\d+[-_ .]+(\D+)\.", r"^([^-_ ]+)[-_ ]", r"[-_ ]([^-_ ]+)\.")
_CAMERA = re.compile(r"_?(img|image|mg|dsc[fn]?|pxl|dji|gopr|photo|screenshot)", re.IGNORECASE)


def from_paths(option: str) -> bool:
    return bool(re.fullmatch(rf"{FOLDER}(:[1-9]\d*)?|{NAME}.*", option))


def read_paths(
    option: str, rule: str, names: Sequence[str], folders: Sequence[Sequence[str]]
) -> list[str]:
    """What ``rule`` finds in each image's name, or among its ``folders``; else nothing."""
    if rule.startswith(NAME):
        try:
            found = _in_names(rule.removeprefix(NAME), names)
        except re.error as error:
            raise VitlibError(f"{option} {rule} is no regular expression: {error}.") from error
    else:
        level = int(rule.partition(":")[2] or 0)  # 0 is the innermost
        found = [own[level - 1] if len(own) >= max(level, 1) else "" for own in folders]
    if not any(found):
        lack = "has a name that fits" if rule.startswith(NAME) else "lies in such a sub-folder"
        raise VitlibError(f"{option} {rule} finds nothing, as no image {lack}:{listing(names, 3)}")
    return found


def _in_names(pattern: str, names: Sequence[str]) -> list[str]:
    hits = (re.search(pattern, name.rpartition("/")[2]) for name in names)
    return ["/".join(filter(None, hit.groups() or [hit[0]])).strip() if hit else "" for hit in hits]


def label_hint(names: Sequence[str]) -> str:
    """The rule that gives nearly every image one of a few classes, as a sentence; or nothing."""
    rules = {FOLDER: [name.split("/")[-2] if name.count("/") > 1 else "" for name in names]}
    for rule, found in (rules | {NAME + own: _in_names(own, names) for own in _USUAL}).items():
        counts = Counter(own for own in found if own and not _CAMERA.fullmatch(own))
        if counts.total() >= 0.9 * len(names) and 2 <= len(counts) <= len(names) / 3:
            classes = some(sorted(counts, key=natural))
            typed = rule if rule == FOLDER else f'"{rule}"'  # as every shell takes it
            return f" With --labels {typed}, the classes would be {classes}."
    return ""
