"""The theses' question, asked of a user's own images."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from vitlib.errors import VitlibError, check_choice
from vitlib.files import cache_dir, write_text
from vitlib.inputs.folder import read_folder
from vitlib.inputs.sheet import Labelling, Labels
from vitlib.launch.experiment import require_finished
from vitlib.launch.local import disk_errors
from vitlib.launch.options import checked, items, modes
from vitlib.own import destination
from vitlib.own.check.audit import audit, require_outside
from vitlib.own.compared import Compared, gather
from vitlib.own.design import Design, Folds, choose_arms
from vitlib.own.holdout import Holdout, check_holdout, read_holdout
from vitlib.own.page import report
from vitlib.own.scores import results_table, review_table
from vitlib.progress import say
from vitlib.report.export import to_csv
from vitlib.runs import splits
from vitlib.runs.frame import load_with_failures
from vitlib.runs.profiles import TRANSFER
from vitlib.runs.settings import Settings

PathLike = str | os.PathLike[str]
VIT, CNN = TRANSFER["quick"]["vit"], TRANSFER["quick"]["cnn"]


@dataclass(frozen=True)
class Comparison:
    verdict: str
    results: pd.DataFrame  # one row per arm and fold, as in results.csv
    out: Path
    test_accuracy: float | None = None  # of the saved model on the hold-out, from 0 to 1

    @property
    def report(self) -> Path:
        return self.out / destination.REPORT


def _absolute(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def compare(
    folder: PathLike,
    labels: Labels | None = None,
    out: PathLike | None = None,
    *,
    group: str | None = None,
    test: PathLike | None = None,
    test_labels: Labels | None = None,
    metric: str = "accuracy",
    keep: str | None = None,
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

    ``out`` receives the runs, ``report.html``, ``results.csv``, ``review.csv`` and the best model.
    The options are those of ``vitlib compare``; docs/your-images.md describes them.
    """
    changed = {k: v for k, v in locals().items() if v != (compare.__kwdefaults__ or {}).get(k, v)}
    options = checked(
        {"image_size": image_size, "recipe": recipe, "epochs": epochs, "folds": folds}
    )
    if image_size == "native":
        raise VitlibError("Give image_size as a number of pixels.")
    check_choice("metric", metric, ("accuracy", "balanced"))
    if test_labels and not test:
        raise VitlibError("--test-labels labels the images of --test. Name their folder too.")
    chosen_modes = modes(arms)

    root, test_root = _absolute(folder), _absolute(test) if test else None
    target = _absolute(out) if out else None
    for images_root in filter(None, (root, test_root)):
        require_outside(images_root, target or destination.named_after(root), cache_dir())
    labelling = Labelling.of(labels, group, file_column, label_column, encoding)
    test_labelling = Labelling.of(test_labels)
    sheets = labelling.sheets + test_labelling.sheets
    if target:
        destination.require_free(target, sheets)

    held = read_holdout(test_root, test_labelling, root, labelling) if test_root else None
    images = read_folder(root, labelling, without=held.images.paths + held.broken if held else ())
    if root.parent == cache_dir().resolve() / "demo":
        marked = replace(images.dataset, synthetic=True, caveat="generated stand-in")
        images = replace(images, dataset=marked)
    with disk_errors():
        found = audit(images, near_duplicates, options["image_size"]).without_tiny_classes()
        say(found.summary())
        found.require_usable(options["folds"], skip_unreadable)
        holdout = None
        if held:
            holdout, rest = check_holdout(
                held, images, found, near_duplicates, options["image_size"], skip_unreadable
            )
            for text in rest.notes[len(found.notes) :] + held.notes[-1:] * holdout.groups_unknown:
                say(text)
            (found := rest).require_usable(options["folds"], skip_unreadable)

    data = found.dataset
    assert data.groups is not None
    parts = splits.folds(data.labels, data.groups, options["folds"])
    further = items("models", models) if models else []
    backbones = [(vit, "ViT"), (cnn, "CNN"), *((name, "") for name in further)]
    planned = choose_arms(chosen_modes, options["recipe"], backbones, keep)
    if not target:
        target = destination.default_folder(root, data.fingerprint)
        destination.require_free(target, sheets)
    destination.claim(target, root)

    changed |= {"labels": labelling.given, "test_labels": test_labelling.given, "out": target}
    changed |= {"test": test_root or (), "models": further}
    changed |= {"arms": ",".join(chosen_modes)} if "arms" in changed else {}
    changed["model"] = changed.pop("models")

    task = Folds(
        data,
        parts,
        options["image_size"],
        {"class_weights": metric} if metric == "balanced" else {},
    )
    settings = Settings(
        len(parts), options["epochs"], device=device, store=target, profile="compare"
    )
    design = Design(task, planned, settings, (1.0, 0.125, 0.25, 0.5) if learning_curve else (1.0,))
    experiment = design.experiment
    experiment.run()
    runs = load_with_failures(target, only=experiment.run_ids)
    if (compared := gather(found, design, runs, keep, grouped=bool(group))) is None:
        require_finished(experiment.jobs, experiment.store)
    assert compared is not None
    result = _conclude(compared, holdout, root, changed)
    say(f"\n{result.verdict}\n\nReport: {result.report}")
    require_finished(experiment.jobs, experiment.store)
    return result


def _conclude(
    compared: Compared, holdout: Holdout | None, root: Path, given: dict[str, Any]
) -> Comparison:
    from vitlib.own.final import SCRATCH, train_final, try_on
    from vitlib.own.page.heat_maps import heat_maps
    from vitlib.saved.export import renew_exports
    from vitlib.saved.files import save_model
    from vitlib.training.device import keeping_all_rng_states

    found, kept, out = compared.found, compared.kept, given["out"]
    job, results = compared.design.final_job(kept.arm), results_table(compared.arms)
    say(f"Preparing the model to keep: {kept.name}")
    with disk_errors(), keeping_all_rng_states(), destination.together(out) as staged:
        model = train_final(job, compared, out)
        save_model(staged / destination.MODEL, model, job.run_id)
        if holdout:
            compared = replace(compared, tested=try_on(holdout, compared, model, out))
        page = report.page(compared, heat_maps(compared, model, out), root, given)
        write_text(staged / destination.REPORT, page)
        review = review_table(kept, found.names, found.dataset.classes)
        for name, table in ((destination.RESULTS, results), (destination.REVIEW, review)):
            write_text(staged / name, to_csv(table), "utf-8-sig")
        shutil.rmtree(out / SCRATCH, ignore_errors=True)
    renew_exports(out)
    test_accuracy = compared.tested.accuracy().value if compared.tested else None
    return Comparison(report.verdict(compared), results, out, test_accuracy)
