"""The theses' question, asked of a user's own images."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.data import splits
from vitlib.errors import VitlibError
from vitlib.files import cache_dir, runs_dir
from vitlib.launch.experiment import prepare, require_finished
from vitlib.launch.local import disk_errors, run_locally, unfinished
from vitlib.launch.options import checked, items
from vitlib.launch.transfer import MODES, transfer_job
from vitlib.models.weights import Weights, resolve
from vitlib.own import report
from vitlib.own.audit import Audit, audit, require_outside
from vitlib.own.folder import read_folder
from vitlib.own.loading import label_sheet, load_dataset
from vitlib.progress import say
from vitlib.report.blocks import note, show, stylesheet
from vitlib.runs.frame import load_with_failures
from vitlib.runs.profiles import TRANSFER
from vitlib.runs.spec import Job
from vitlib.runs.store import Store

PathLike = str | os.PathLike[str]
Arm = tuple[str, str, Weights]  # family, mode, backbone
VIT, CNN = TRANSFER["quick"]["vit"], TRANSFER["quick"]["cnn"]
_CURVE = (0.125, 0.25, 0.5)


@dataclass(frozen=True)
class Comparison:
    verdict: str
    results: pd.DataFrame  # one row per arm and fold, as in results.csv
    out: Path

    @property
    def report(self) -> Path:
        return self.out / "report.html"


def compare(
    folder: PathLike,
    labels: PathLike | None = None,
    out: PathLike | None = None,
    *,
    group: str | None = None,
    vit: str = VIT,
    cnn: str = CNN,
    models: str | Sequence[str] = (),
    arms: str | Sequence[str] = "frozen",
    image_size: int = 224,
    recipe: str = "tuned",
    epochs: int = 30,
    folds: int = 5,
    learning_curve: bool = False,
    skip_unreadable: bool = False,
    near_duplicates: bool = True,
    file_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
) -> Comparison:
    """Compare backbones on the images in ``folder`` by stratified cross-validation.

    ``out`` receives the runs, ``results.csv``, ``report.html`` and the best model. The options
    are those of ``vitlib compare``; docs/your-images.md describes them.
    """
    options = checked(
        {"image_size": image_size, "recipe": recipe, "epochs": epochs, "folds": folds}
    )
    if image_size == "native":
        raise VitlibError("Give image_size as a number of pixels.")
    modes = sorted(items("arms", arms, MODES), key=MODES.index)
    root = Path(folder).expanduser().resolve()
    target = Path(out).expanduser().resolve() if out else runs_dir() / f"compare-{root.name}"
    require_outside(root, target, cache_dir())
    images = read_folder(root, label_sheet(labels, group, file_column, label_column, encoding))
    if root.parent == cache_dir().resolve() / "demo":
        marked = replace(images.dataset, synthetic=True, caveat="generated stand-in")
        images = replace(images, dataset=marked)
    with disk_errors():
        found = audit(images, near_duplicates, options["image_size"])
    say(found.summary())
    found.require_usable(options["folds"], skip_unreadable)
    assert found.dataset.groups is not None
    parts = splits.folds(found.dataset.labels, found.dataset.groups, options["folds"])
    try:
        target.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target).close()
    except OSError as error:
        raise VitlibError(f"Cannot write to {target}: {error.strerror}. Change --out.") from error

    options |= {"experiment": "your_images", "profile": "compare", "split": "folds"}
    options |= {"size": f"{len(found.dataset):,} images", "test_share": round(1 / len(parts), 4)}
    backbones = [("ViT", vit), ("CNN", cnn)]
    backbones += [(_family(name), name) for name in (items("models", models) if models else ())]
    chosen = [
        (f, mode, resolve(name, mode != "scratch")) for mode in modes for f, name in backbones
    ]
    shares = (1, *_CURVE) if learning_curve else (1,)
    jobs = [job for arm in chosen for job in _jobs(found, parts, arm, shares, options)]
    return _run(found, parts, jobs, options, target, device)


def _family(name: str) -> str:
    from vitlib.models.backbones import Backbone

    layers = Backbone(resolve(name), 224).modules()
    return "ViT" if any("Attention" in type(layer).__name__ for layer in layers) else "CNN"


def _jobs(
    found: Audit, parts: list[splits.Split], arm: Arm, shares: Sequence[float], options: dict
) -> list[Job]:
    data = found.dataset
    return [
        transfer_job(
            data,
            splits.shrink(part, data.labels, share),
            fold,
            *arm,
            options | {"extras": {"train_share": float(share)}},
        )
        for share in shares
        for fold, part in enumerate(parts)
    ]


def _run(
    found: Audit, parts: list[splits.Split], jobs: list[Job], options: dict, out: Path, device: str
) -> Comparison:
    from vitlib.own.final import train_final
    from vitlib.training.device import choose_devices

    store, devices = Store(out), choose_devices(device)
    if todo := unfinished(jobs, store):
        prepare(todo)
        run_locally(todo, store, devices)
    runs = load_with_failures(out, only={job.spec.run_id for job in jobs})
    if not (arms := report.summarise(runs, len(parts))):
        require_finished(jobs, store)

    best = max(arms, key=lambda arm: arm.validation)
    model = next(job for job in jobs if job.spec.run_id == best.runs["run_id"].iloc[0])
    assert model.weights is not None
    # The first fold's test images validate, and all others train.
    whole = splits.Split(np.union1d(parts[0].train, parts[0].val), parts[0].test, parts[0].test[:0])
    say(f"Training the model to keep: {best.name}")
    arm = (model.about.family, model.spec.mode, model.weights)
    with disk_errors():
        train_final(transfer_job(found.dataset, whole, 0, *arm, options), out, devices[0])
        result = Comparison(report.verdict(arms), report.results(arms), out)
        report.write(out, found, runs, arms, best)
    say(f"\n{result.verdict}\n\nReport: {result.report}")
    require_finished(jobs, store)
    return result


def _demo_folder() -> Path:
    """Four classes of the CIFAR-10 stand-in's shapes, as class folders."""
    shapes, root = load_dataset("cifar10", data="synthetic"), cache_dir() / "demo" / "shapes"
    for label, name in ((1, "triangle"), (3, "square"), (5, "disc"), (7, "star")):
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in np.flatnonzero(shapes.labels == label)[:30]:
            shapes.picture(index).save(root / name / f"{index}.png")
    return root


def compare_in_notebook(parameters: Mapping[str, Any]) -> None:
    options = checked(parameters)
    show([stylesheet()])
    if not options.pop("train"):
        show([note("The book does not run this comparison. Run it to see its report here.")])
        return
    if profile := TRANSFER.get(options.pop("profile", "auto")):
        options = {"vit": profile["vit"], "cnn": profile["cnn"]} | options
    for key in {"folder", "labels", "out", "group"} & options.keys():
        options[key] = str(options[key])  # papermill makes a number of a name like 2024
    result = compare(options.pop("folder", None) or _demo_folder(), **options)
    show([report.embedded(result.report)])
