"""Try to predict the label from what is not the picture."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from scipy.special import gammaln

from vitlib.data.dataset import Dataset
from vitlib.inputs.layout import as_split, subfolders
from vitlib.inputs.naming import FOLDER, NAME

_ACCURACY = 0.65  # balanced, for one class against the rest
_ODDS = 100  # against chance; unrelated labels reach such odds under once in as many folders
_PREFIX = r"^(.+)[-_ .]\D*\d+\D*$"  # a name up to its last number
_WORD = re.compile(r"[^\W\d_]+")
_SERIAL = re.compile(r"\.rf\.\w+|[0-9a-f]{8}(?:-?[0-9a-f]{4,})*(?![a-z])|\d+", re.IGNORECASE)
_REMEDY = "--group (a sheet's column, folder, or name:REGEX)"


@dataclass(frozen=True)
class Cue:
    name: str
    texts: list[str]  # what each code stands for
    codes: np.ndarray  # one per image
    option: str = _REMEDY


def find_shortcuts(data: Dataset, names: Sequence[str], facts: np.ndarray) -> list[str]:
    """A warning for each cue that gives a class away, the strongest first."""
    assert data.groups is not None
    # One image speaks for its group, as no split divides that anyway.
    units = np.unique(np.stack([data.groups, data.labels]), axis=1, return_index=True)[1]
    labels = data.labels[units]
    best: dict[str, tuple[float, str]] = {}
    for cue in _cues(data, names, facts):
        codes = cue.codes[units]
        accuracy, label, code = max(_giveaways(codes, labels), default=(0.0, 0, 0))
        if accuracy > best.get(cue.name, (0, ""))[0]:
            own, rest = (
                (codes[side] == code).mean() for side in (labels == label, labels != label)
            )
            warning = (
                f"The {cue.name} is a shortcut: it alone tells {data.classes[label]!r} from the "
                f"rest {accuracy:.0%} of the time, where guessing gives 50%. {own:.0%} of that "
                f"class have {cue.texts[code]}, and {rest:.0%} of the rest. If this marks where "
                "images came from, accuracy will look too high: keep each source on one side with "
                f"{cue.option}, or score new sources with --test."
            )
            best[cue.name] = accuracy, warning
    return [text for _, text in sorted(best.values(), reverse=True)]


def _giveaways(codes: np.ndarray, labels: np.ndarray) -> list[tuple[float, int, int]]:
    """Each class that the codes predict beyond chance, with the accuracy and its telling code.

    An image is taken for the class if, among all other images, its code is commoner in the class
    than outside it.
    """
    totals, sizes = np.bincount(codes), np.bincount(labels)
    shared, found = np.flatnonzero(totals > 1), []
    jointly = _log_odds(codes, labels) > np.log(_ODDS)
    for label, own in enumerate(np.split(codes[np.argsort(labels)], sizes.cumsum()[:-1])):
        inside, outside = len(own), len(codes) - len(own)
        if min(inside, outside) < 2:
            continue
        a = np.bincount(own, minlength=len(totals))[shared]
        b = totals[shared] - a
        # Ties, and codes that occur once, count as a toss of a coin.
        hits = a @ np.sign((a - 1) * outside - b * (inside - 1)) / inside
        passes = b @ np.sign((b - 1) * inside - a * (outside - 1)) / outside
        if (accuracy := 0.5 + (hits + passes) / 4) >= _ACCURACY and (
            jointly or _log_odds(codes, labels == label) > np.log(_ODDS * len(sizes))
        ):
            found.append((accuracy, label, shared[np.argmax(a / inside - b / outside)]))
    return found


def _log_odds(codes: np.ndarray, labels: np.ndarray) -> float:
    """The Bayes factor of class shares that vary by code, against the same shares for all."""
    shares = np.bincount(labels) / len(labels)
    cells, counts = np.unique(codes * len(shares) + labels, return_counts=True)
    own, weight = shares[cells % len(shares)], len(shares) / 2  # a Dirichlet prior about the shares
    varying = gammaln(weight * own + counts) - gammaln(weight * own)
    totals = gammaln(weight + np.bincount(codes)) - gammaln(weight)
    return float((varying - counts * np.log(own)).sum() - totals.sum())


def _cues(data: Dataset, names: Sequence[str], facts: np.ndarray) -> Iterator[Cue]:
    width, height = facts["size"].T.astype(np.int64)
    yield Cue(
        "image size", *_coded(width << 32 | height, lambda s: f"{s >> 32}×{s % 2**32} pixels")
    )
    yield from _ranges("image size", width * height, "{:,.0f} to {:,.0f} pixels".format)
    yield from _ranges("image size", width / height, "an aspect of {:.2f} to {:.2f}".format)

    files = [name.rpartition("/")[2] for name in names]
    stems = [file.rpartition(".")[0] or file for file in files]
    suffixes = np.array([file[len(stem) :][:8] for file, stem in zip(files, stems, strict=True)])
    yield Cue("file format", *_coded(facts["format"], lambda kind: f"the format {kind.decode()}"))
    yield Cue("file format", *_coded(suffixes, "the extension {!r}".format))
    yield Cue("camera", *_coded(facts["camera"], lambda c: f"the camera {c.decode() or 'unnamed'}"))

    # The day in the picture's own metadata. A file's time only says when it was copied.
    def day(ordinal: int) -> str:
        return str(date.fromordinal(ordinal)) if ordinal else "none"

    yield Cue("date", *_coded(facts["day"], lambda ordinal: f"the date {day(ordinal)}"))
    yield from _ranges("date", facts["day"], lambda a, b: f"a date from {day(a)} to {day(b)}")

    neutral = _without_classes(data.classes)
    patterns = [" ".join(dict.fromkeys(neutral(_SERIAL.sub("#", stem)))) for stem in stems]
    yield Cue("file name", *_coded(np.array(patterns), "a name like {!r}".format))
    prefixes = np.array([hit[1] if (hit := re.match(_PREFIX, stem)) else "" for stem in stems])
    if _subdivides(prefixes, data.labels):
        option = "--group " + shlex.quote(NAME + _PREFIX.replace("$", r"\.\w+$"))
        yield Cue("file name", *_coded(prefixes, "a name that begins {!r}".format), option)

    labels = [data.classes[label] for label in data.labels]
    folders = np.array([own[0] if own else "" for own in subfolders(names, labels)])
    coded = _coded(folders, lambda f: f"the sub-folder {f!r}" if neutral(f) else "no sub-folder")
    yield Cue("sub-folder", *coded, f"--group {FOLDER}")


def _coded(values: np.ndarray, describe: Callable[..., str]) -> tuple[list[str], np.ndarray]:
    """Values with one description share a code."""
    distinct, codes = np.unique(values, return_inverse=True)
    texts, merged = np.unique([describe(value) for value in distinct.tolist()], return_inverse=True)
    return texts.tolist(), merged[codes]


def _ranges(name: str, values: np.ndarray, describe: Callable[..., str]) -> Iterator[Cue]:
    """A quantity in coarse and in finer steps, each of about equally many images."""
    ordered = np.sort(values)
    for steps in (2, 4, 16):
        edges = np.unique(ordered[np.arange(steps) * len(values) // steps])
        tops = [*ordered[np.searchsorted(ordered, edges[1:]) - 1].tolist(), ordered[-1].item()]
        texts = [describe(low, high) for low, high in zip(edges.tolist(), tops, strict=True)]
        yield Cue(name, texts, np.searchsorted(edges, values, "right") - 1)


def _subdivides(prefixes: np.ndarray, labels: np.ndarray) -> bool:
    """One prefix for each class merely names it, but several can be its patients or videos."""
    repeated = [pair for pair, n in Counter(zip(prefixes, labels, strict=True)).items() if n > 1]
    per_class = Counter(label for prefix, label in repeated if prefix and not as_split(prefix))
    return sum(per_class.values()) >= 2 * len(set(labels))


def _without_classes(classes: Sequence[str]) -> Callable[[str], list[str]]:
    """A function from a name to its words, less those that spell or shorten a class."""
    by_initial = defaultdict(list)
    for name in classes:
        words = _WORD.findall(name.casefold())
        for word in {*words, "".join(words)} - {""}:
            by_initial[word[0]].append(word)

    @cache
    def names_a_class(word: str) -> bool:
        return any(
            (len(own) > 2 and word.startswith(own)) or _shortens(word, own)
            for own in by_initial.get(word[0], ())
        )

    return lambda name: [
        word for word in re.findall(r"[^\W_]+|#", name) if not names_a_class(word.casefold())
    ]


def _shortens(short: str, word: str) -> bool:
    letters = iter(word)
    return all(letter in letters for letter in short)
