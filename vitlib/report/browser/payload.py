"""Run stores as the one JSON document that the browser's script reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.contrasts import cut_short, overlap
from vitlib.errors import VitlibError
from vitlib.files import digest, published_dir, store_root
from vitlib.report import words
from vitlib.report.blocks import note
from vitlib.report.browser import settings
from vitlib.report.confusion import confusion_table
from vitlib.report.stores import PUBLISHED, YOURS, caveats, in_reading_order, roots
from vitlib.runs.frame import load_with_failures
from vitlib.runs.store import FAILURE, PREDICTIONS, RECORD, DamagedRecord, read_predictions

CURVES = {
    "val_accuracy": "Validation accuracy (%)",
    "test_accuracy": "Test accuracy (%)",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
}
_SCORES = {
    "seen_accuracy": "Accuracy on seen backgrounds",
    "swapped_accuracy": "Accuracy on swapped backgrounds",
    "majority_accuracy": "Always the commonest class",
    "neighbour_accuracy": "The nearest frame's label",
}
_COUNTS = ("seed", "n_train", "n_val", "n_test", "epochs", "best_epoch")


def chosen(folder: str | Path | None) -> dict[str, Path]:
    """The named store under a title that fits it, or else the user's and the published one."""
    if not folder:
        return dict(sorted(roots().items(), key=lambda store: store[0] != YOURS))
    root, published = store_root(str(folder)).resolve(), published_dir()
    ours = published and root.is_relative_to(published.resolve())
    return {PUBLISHED if ours else f"Runs in {root.name}": root}


def payload(stores: Mapping[str, Path]) -> str:
    """The page opens on the first store that has runs. The text is safe inside a <script>."""
    document = {
        "filters": settings.FILTERS,
        "unsaid": settings.UNSAID,
        "curves": CURVES,
        "stores": [{"title": title, **_store(root)} for title, root in stores.items()],
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _store(root: Path) -> dict[str, Any]:
    damaged: list[dict[str, str]] = []

    def report(path: Path, error: Exception) -> None:
        cause = error.__cause__ or error
        name = path.relative_to(root).as_posix()
        damaged.append({"file": name, "cause": f"{type(cause).__name__}: {cause}"[:200]})

    found = {"exists": root.is_dir(), "conditions": [], "damaged": damaged}
    try:
        runs = in_reading_order(load_with_failures(root, damaged=report))
    except (VitlibError, OSError) as error:
        return found | {"problem": str(error)}
    if runs.empty:
        return found

    conditions: dict[str, dict[str, Any]] = {}
    runs = runs.reset_index(drop=True)
    for place, row in enumerate(settings.with_marks(runs).to_dict("records")):
        path = Path(row["folder"], RECORD if pd.isna(row["cause"]) else FAILURE)
        try:
            record = json.loads(path.read_bytes())
            said = settings.in_words(row, record["settings"]["options"])
            run = _finished(row, record) if path.name == RECORD else {"cause": row["cause"]}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            report(path, error)
            continue
        key = digest(said)[:8]
        condition = conditions.setdefault(key, {"id": key, "settings": said, "runs": [], "at": []})
        condition["runs"].append({"id": row["run_id"], "seed": row["seed"], **run})
        condition["at"] += [place] * (path.name == RECORD)
    return found | {"conditions": [_summed(each, runs) for each in conditions.values()]}


def _summed(condition: dict[str, Any], runs: pd.DataFrame) -> dict[str, Any]:
    done = runs.iloc[condition.pop("at")]
    if done.empty:
        return condition | {"interval": [], "notes": []}
    notes = list(caveats(done))
    if done["backgrounds"].notna().any():
        notes.append(
            note("Test images have unseen backgrounds; validation images do not.", "caption")
        )
    return condition | {
        "interval": words.accuracy_interval(done),
        "fixed": overlap(done) == 0,
        "unit": "fold" if (done["split"] == "folds").all() else "seed",
        "improving": bool(cut_short(done).mean() > 0.5),
        "notes": [block.html for block in notes],
    }


def _finished(row: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    run = {name: int(row[name]) for name in _COUNTS} | {
        "accuracy": row["test_accuracy"],
        "seconds": row["train_seconds"],
        "cap": row["max_epochs"],
        "images": digest([row["data_id"], row["split_id"]])[:8],
        "curves": {
            name: np.asarray_chkfinite(record["curves"][name], float).tolist()
            for name in CURVES
            if name in record["curves"]
        },
        "facts": _facts(row, record),
    }
    try:
        arrays = read_predictions(row["folder"])
        matrix = confusion_table(arrays["label"], arrays["predicted"], row["classes"])
    except (DamagedRecord, LookupError, ValueError):
        return run | {"damage": f"Its {PREDICTIONS} is missing or unreadable; its score stands."}
    return run | {"confusion": matrix.html}


def _facts(row: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, str]:
    """What one run adds to its condition's settings."""
    recipe, origin, result = record["settings"]["recipe"], record["provenance"], record["result"]
    steps = {
        "head_lr": "the head learns at {:g}",
        "clip": "gradients are clipped at {:g}",
        "zero_head": "the head starts at zero",
        "standardise": "features are standardised",
        "halve_after": "the rate halves after {} epochs without gain",
        "stop_after": "training stops after {} epochs without gain",
    }
    training = [f"{recipe['optimizer']} at a rate of {row['lr']:g}"]
    training += [text.format(recipe[key]) for key, text in steps.items() if recipe.get(key)]
    versions = origin.get("versions", {})
    facts = {
        **{label: f"{result[key]:.1%}" for key, label in _SCORES.items() if result.get(key)},
        "Images": "{n_train:,} to train, {n_val:,} to validate, {n_test:,} to test".format(
            **result
        ),
        "Training": "; ".join(training),
        "Parameters": words.parameters(result["parameters"]),
        "Pretraining": row["pretraining"],
        "Experiment": f"{row['experiment']}, profile {row['profile']}",
        "Hardware": row["hardware"],
        "Finished": origin.get("finished"),
        "Commit": origin.get("commit"),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    return {label: str(text) for label, text in facts.items() if text}
