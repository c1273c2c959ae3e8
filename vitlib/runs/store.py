"""The run store: one folder per run, named by its id. docs/formats.md describes the files."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from vitlib import upgrade
from vitlib.errors import VitlibError
from vitlib.files import atomic, digest, locked, write_text
from vitlib.runs.job import Job
from vitlib.runs.labels import arm_label, flatten, setting_label
from vitlib.runs.modes import MODES

FORMAT = 1
RECORD, FAILURE, PREDICTIONS = "record.json", "failure.json", "predictions.npz"
CHECKPOINT, MODEL = "checkpoint.pt", "model.safetensors"
TESTS, TEST_PREDICTIONS = "tests.json", "tests.npz"
_KINDS = {
    **dict.fromkeys(("seed", "image_size", "max_epochs", "batch_size", "gray", "synthetic"), int),
    **dict.fromkeys(("run_id", "dataset", "size", "task", "split", "model", "family", "mode"), str),
    **dict.fromkeys(("experiment", "profile", "caveat", "pretraining"), str),
    "classes": list,
    "traces": dict,
}


class DamagedRecord(VitlibError):
    pass


def read_row(path: Path) -> dict[str, Any]:
    """A record or a failure, as one flat row."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] <= FORMAT:
            return _row(upgrade.record(record), path)
    except DamagedRecord:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedRecord(f"The record {path} is damaged ({error!r:.100})") from error
    raise VitlibError(
        f"{path} has format {record['format']}, and this vitlib reads up to {FORMAT}. "
        "Upgrade vitlib."
    )


def _row(record: dict[str, Any], path: Path) -> dict[str, Any]:
    row = flatten(record["settings"], record["about"])
    row.update(run_id=record["run_id"], folder=str(path.parent))
    if wrong := [name for name, kind in _KINDS.items() if not isinstance(row[name], kind)]:
        raise TypeError(f"its {wrong[0]} is {row[wrong[0]]!r}")
    row |= _precision(record, row)
    row.update(arm=arm_label(row), setting=setting_label(row))
    if path.name == FAILURE:
        return {**row, "cause": record["cause"], "failed_at": record["time"]}
    result = record["result"]
    if (
        not 0 <= result["test_accuracy"] <= 1
        or min(result["train_seconds"], result["n_test"], result["n_train"]) < 0
    ):
        raise ValueError("its result is out of range")
    curves = {name: record["curves"][name] for name in ("train_loss", "val_loss", "val_accuracy")}
    curves |= {name: x for name, x in record["curves"].items() if name == "test_accuracy"}
    row["val_accuracy"] = curves["val_accuracy"][result["best_epoch"] - 1]
    for name, test in read_tests(path.parent).items():
        row |= {f"{name}_{key}": test[key] for key in ("accuracy", "balanced_accuracy", "asked")}
    row |= result
    row |= {key: np.nan for key, x in row.items() if x is None and key.endswith("_accuracy")}
    return {**row, "curves": curves, "hardware": record["provenance"]["hardware"]}


def _precision(record: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    """What the run computed in, and whether a claim's ``precision="auto"`` may count it."""
    asked, mode = row["precision"], MODES.get(row["mode"])
    fine_tuned = mode is not None and not mode.head_only
    if "provenance" not in record:  # a failure
        return {"auto_precision": asked == "float32" or fine_tuned}
    machines = record["provenance"]["hardware"].split(" + ")
    mixed_by_default = fine_tuned and upgrade.mixed_precision_on(machines) != "float32"
    ran = record["provenance"]["precision"]
    return {"precision": ran, "auto_precision": asked == "float32" or mixed_by_default}


def read_tests(folder: str | Path) -> dict[str, Any]:
    """The id and the scores of each further test, by its name."""
    path = Path(folder, TESTS)
    try:
        return json.loads(path.read_bytes())["tests"] if path.exists() else {}
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedRecord(f"{path} is damaged ({error!r:.100})") from error


def read_predictions(folder: str | Path) -> dict[str, np.ndarray]:
    """On the test images, and on every further test."""
    further = _arrays(Path(folder, TEST_PREDICTIONS)) if Path(folder, TESTS).exists() else {}
    return _arrays(Path(folder, PREDICTIONS)) | further


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except Exception as error:  # a broken zip raises many kinds
        raise DamagedRecord(
            f"{path} is missing or damaged. Remove its folder to train the run again."
        ) from error


def add_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    earlier = _arrays(path) if path.exists() else {}
    with atomic(path) as file:
        np.savez_compressed(file, **{**earlier, **arrays})


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._copied: dict[str, Path] | None = None

    def find(self, *names: str) -> Iterator[Path]:
        """Files of those names at any depth, since stores merge by copying folders."""
        for folder, below, files in os.walk(self.root):
            below[:] = sorted(sub for sub in below if not sub.startswith("."))
            yield from (Path(folder, name) for name in names if name in files)

    def folder(self, run_id: str) -> Path:
        if self._copied is None:
            # Of a run that merged stores hold twice, the first counts, as it does for readers.
            self._copied = {x.parent.name: x.parent for x in reversed([*self.find(RECORD)])}
        return self._copied.get(run_id, self.root / run_id)

    def untested(self, job: Job) -> list[str]:
        """The job's further tests that its finished run has no scores for."""
        stored, tests = read_tests(self.folder(job.run_id)), job.draw.tests
        held = {name: (test["id"], test["asked"]) for name, test in stored.items()}
        return [n for n, t in tests.items() if held.get(n) != (t.fingerprint, job.test_hashes[n])]

    def lacks_logits(self, job: Job) -> bool:
        """Whether the job needs them, and its finished run has only its answers."""
        return job.draw.keeps_logits and "logits" not in read_predictions(self.folder(job.run_id))

    def is_done(self, job: Job) -> bool:
        """Whether its record is there, and the tests, logits and model that it asks for."""
        run_id = job.run_id
        if self.state(run_id) != "done" or self.untested(job) or self.lacks_logits(job):
            return False
        return not job.settings.keep_models or (self.folder(run_id) / MODEL).exists()

    def state(self, run_id: str) -> str:
        """done, damaged, failed, partial or missing."""
        folder = self.folder(run_id)
        try:
            read_row(folder / RECORD)
            read_predictions(folder)
            return "done"
        except DamagedRecord:
            return "damaged"
        except FileNotFoundError:
            pass
        if (folder / FAILURE).exists():
            return "failed"
        return "partial" if (folder / CHECKPOINT).exists() else "missing"

    def set_aside(self, run_id: str) -> Path:
        target = self.root / ".damaged" / f"{run_id}-{uuid.uuid4().hex[:6]}"
        target.parent.mkdir(exist_ok=True)
        return self.folder(run_id).rename(target)

    def refile(self, job: Job) -> None:
        """A stored mixed-precision run may have this job's float32 id. Move it to its own id."""
        options = {key: x for key, x in job.hashed["options"].items() if key != "precision"}
        plain = digest(job.hashed | {"options": options})
        source = self.folder(plain)
        try:
            if read_row(source / RECORD)["precision"] == "float32":
                return
            record = upgrade.refiled(json.loads((source / RECORD).read_bytes()))
        except (FileNotFoundError, DamagedRecord):
            return
        with locked(self.root / ".locks" / plain):
            if (source / RECORD).exists() and self.state(record["run_id"]) == "done":
                self.set_aside(plain)
            elif (source / RECORD).exists():  # copied first, so that a kill loses nothing
                target = self.folder(record["run_id"])
                shutil.copytree(source, target, ignore=lambda *_: [RECORD], dirs_exist_ok=True)
                write_text(target / RECORD, _json(record))
                (source / RECORD).unlink()
                shutil.rmtree(source)
        self._copied = None

    def claim(self, run_id: str) -> AbstractContextManager[bool]:
        """Whether this process got the run. The system frees a claim when its holder dies."""
        return locked(self.root / ".locks" / run_id, wait=False)

    def finish(self, record: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """The record goes last: a run is finished once it exists."""
        folder = self.folder(record["run_id"])
        with atomic(folder / PREDICTIONS) as file:
            np.savez_compressed(file, **arrays)
        write_text(folder / RECORD, _json(record))
        self.tidy(record["run_id"], finished=True)

    def add_tests(self, run_id: str, scores: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        folder = self.folder(run_id)
        add_arrays(folder / TEST_PREDICTIONS, arrays)
        write_text(folder / TESTS, _json({"tests": {**read_tests(folder), **scores}}))

    def fail(self, header: Mapping[str, Any], cause: str) -> None:
        folder = self.folder(header["run_id"])
        write_text(folder / FAILURE, _json({**header, "cause": cause, "time": time.time()}))
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def failure(self, run_id: str) -> dict[str, Any] | None:
        try:
            return read_row(self.folder(run_id) / FAILURE)
        except (FileNotFoundError, DamagedRecord):
            return None

    def failed_since(self, run_id: str, since: float) -> bool:
        failure = self.failure(run_id)
        return failure is not None and failure["failed_at"] >= since

    def has_ended(self, job: Job, since: float) -> bool:
        return self.is_done(job) or self.failed_since(job.run_id, since)

    def is_littered(self, run_id: str) -> bool:
        names = {path.name for path in self.folder(run_id).iterdir()}
        return bool(names - {RECORD, PREDICTIONS, TESTS, TEST_PREDICTIONS, MODEL})

    def tidy(self, run_id: str, finished: bool = False) -> None:
        """Remove what a killed process left. Only for the holder of the claim."""
        folder = self.folder(run_id)
        spent = [folder / FAILURE, *([folder / CHECKPOINT] if finished else [])]
        for path in (*folder.glob(".*.partial"), *spent):
            path.unlink(missing_ok=True)


def _json(record: Mapping[str, Any]) -> str:
    """One line per section: small, and still readable."""
    sections = {"format": FORMAT, **record}.items()
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in sections)
    return "{\n" + ",\n".join(lines) + "\n}\n"
