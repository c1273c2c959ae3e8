"""What the browser asks for as it needs it. Every interval comes from ``vitlib.analysis``."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd

from vitlib.analysis import intervals, pooled
from vitlib.analysis.contrasts import cut_short
from vitlib.analysis.scores import scores, stored_answers
from vitlib.errors import VitlibError
from vitlib.report import words
from vitlib.report.browser.payload import Repeats, Row, catalogue
from vitlib.report.confusion import confusion_table
from vitlib.report.stores import caveats
from vitlib.runs.store import RECORD, read_predictions

Seeds = frozenset[int]
Pooled = tuple[np.ndarray, np.ndarray, np.ndarray | None]
_ONE_COMPARISON = ("data_id", "test_share", "image_size", "train_share", "class_weights")


class Answers:
    """A question is ``runs KEY``, ``level KEY SCORE`` or ``pair KEY KEY SCORE``."""

    def __init__(self, stores: Mapping[str, Path]) -> None:
        self.stores = stores
        self.conditions: dict[str, Repeats] = {}

    def read(self) -> Row:
        """The list of conditions. Later questions are about these."""
        listed, self.conditions = catalogue(self.stores)
        return listed

    def to(self, questions: Iterable[str]) -> dict[str, Row]:
        return {question: self._answer(question) for question in questions}

    def _answer(self, question: str) -> Row:
        try:
            match question.split():
                case ["runs", key]:
                    runs = self.conditions[key].runs
                    notes = caveats(pd.DataFrame(runs, columns=["synthetic", "caveat"]))
                    return {"runs": list(map(_detail, runs)), "notes": [x.html for x in notes]}
                case ["level", key, score]:
                    own = self.conditions[key]
                    return {"level": _level(own, own.seeds, score)}
                case ["pair", a, b, score]:
                    return self._pair(self.conditions[a], self.conditions[b], score)
        except (VitlibError, OSError, LookupError, ValueError):
            pass
        return {"problem": "There is no interval, since a run is damaged or has gone."}

    def _pair(self, a: Repeats, b: Repeats, score: str) -> Row:
        seeds, answer = a.seeds & b.seeds, {}
        if a.seeds != b.seeds:
            answer["levels"] = [_level(side, seeds, score) for side in (a, b)]
        if (comparison := _comparison(a)) is None or comparison != _comparison(b):
            test = intervals.difference(_scores(a, seeds, score), _scores(b, seeds, score))
            gap = _points(test.mean_diff, test.ci_low, test.ci_high)
            return answer | {"gap": gap, "p": test.p, "note": test.note}
        models = sum(_comparison(each) == comparison for each in self.conditions.values())
        right, groups, classes = _images(a, seeds, score)
        rival = _images(b, seeds, score)[0]
        lead = pooled.gap(right, rival, groups, classes, comb(models, 2), folds=True)
        note = f"As in the report, it counts every image, and holds among all {models} models."
        if "group" not in read_predictions(a.runs[0]["folder"]):
            note += " These runs did not store their groups, so the report's may be wider."
        return answer | {"gap": _points(lead.value, lead.low, lead.high), "note": note}


def _points(*shares: float | None) -> list[float]:
    return [round(100 * share, 4) for share in shares if share is not None]


def _comparison(condition: Repeats) -> list[object] | None:
    """What the models of one `vitlib compare` have in common; None for other runs."""
    runs = [run for run in condition.runs[:1] if run["profile"] == "compare"]
    return [run.get(column) for run in runs for column in _ONE_COMPARISON] or None


@lru_cache(maxsize=1024)
def _frame(condition: Repeats, seeds: Seeds) -> pd.DataFrame:
    return pd.DataFrame([run for run in condition.runs if run["seed"] in seeds])


@lru_cache(maxsize=4096)
def _scores(condition: Repeats, seeds: Seeds, score: str) -> intervals.Scores:
    return scores(_frame(condition, seeds), score)


def _level(condition: Repeats, seeds: Seeds, score: str) -> list[float]:
    if _comparison(condition) is None:
        return [round(x, 4) for x in words.accuracy_interval(_frame(condition, seeds), score)]
    found = pooled.share(*_images(condition, seeds, score), folds=True)
    return _points(found.value, found.low, found.high)


def _images(condition: Repeats, seeds: Seeds, score: str) -> Pooled:
    """Over all folds: which images were right, their groups and, if they weigh, their classes."""
    parts = [read_predictions(run["folder"]) for run in condition.runs if run["seed"] in seeds]
    table = pd.concat(
        pd.DataFrame({name: part[name] for name in ("index", "label", "predicted")}).assign(
            group=part.get("group", part["index"])
        )
        for part in parts
    ).sort_values("index")
    labels, predicted, groups = table[["label", "predicted", "group"]].to_numpy().T
    return labels == predicted, groups, labels if "balanced" in score else None


def _detail(run: Row) -> Row:
    record = json.loads(Path(run["folder"], RECORD).read_bytes())
    detail = {name: record[name] for name in ("about", "result", "provenance")}
    detail |= {name: record["settings"][name] for name in ("seed", "split_id", "recipe")}
    detail["scores"] = {k: x for k, x in run.items() if k.endswith("_accuracy") and pd.notna(x)}
    detail |= {"curves": run["curves"], "cut_short": bool(cut_short(run))}
    with suppress(VitlibError, LookupError, ValueError):
        arrays = stored_answers(run["folder"])
        matrix = confusion_table(arrays["label"], arrays["predicted"], run["classes"])
        detail["confusion"] = matrix.html
        further = (key.removeprefix("predicted_") for key in arrays if key.startswith("predicted_"))
        detail["tested"] = {name: len(arrays[f"predicted_{name}"]) for name in further}
    return detail
