"""A chapter's runs: the published ones and the reader's own, always kept apart."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from vitlib.analysis.protocol import PROTOCOL, cost, read_speed
from vitlib.files import published_dir, runs_dir
from vitlib.report import words
from vitlib.report.blocks import Block, note, show, stylesheet
from vitlib.runs.frame import load_with_failures

if TYPE_CHECKING:
    from vitlib.launch.base import Study

View = Callable[..., Iterable[Block]]
PUBLISHED, YOURS = "Published results", "Your runs"
_SIZES = {"small": 0, "medium": 1, "large": 2}
_MODES = {"regular": 0, "frozen": 1, "scratch": 2}


def in_reading_order(runs: pd.DataFrame) -> pd.DataFrame:
    """Real data first, then settings nearest to the theses', then arms as the theses list them."""
    keys = runs.assign(
        _pixels=-runs["image_size"],
        _epochs=-runs["max_epochs"],
        _size=runs["size"].map(_SIZES),
        _mode=runs["mode"].map(_MODES),
        _other_task=~runs["task"].isin(["vehicle4", "category"]),
        _tuned=runs["recipe"] != "thesis",
        _other_split=runs["test_share"].where(runs["split"] != "fixed"),
        _digits=-runs["n_train"].where(runs["split"] == "fixed"),
        _attention=~runs["family"].isin(["ViT", "Mha2d"]),
    )
    order = ["synthetic", "dataset", "_pixels", "_digits", "_tuned", "_other_task", "_other_split"]
    order += ["_epochs", "_size", "setting", "_attention", "_mode"]
    order += ["first_width", "depth", "heads", "arm"]
    return runs.loc[keys.sort_values([*order, "backgrounds", "seed"]).index]


def roots() -> dict[str, Path]:
    """The folder of each store. Outside a clone there is no published one."""
    ours, yours = published_dir(), runs_dir()
    if not ours:
        return {YOURS: yours}
    return {PUBLISHED: ours} | ({} if ours.resolve() == yours.resolve() else {YOURS: yours})


def sources() -> dict[str, pd.DataFrame]:
    """Each store's runs. Failed ones are among them, with a ``cause``."""
    return {title: in_reading_order(load_with_failures(root)) for title, root in roots().items()}


def finished(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs["cause"].isna()]


def evidence(runs: pd.DataFrame) -> pd.DataFrame:
    """Finished runs on real data."""
    return finished(runs[~runs["synthetic"]])


def published(stores: dict[str, pd.DataFrame] | None = None) -> pd.DataFrame:
    """The published runs that count as evidence; outside a clone, the reader's own."""
    stores = stores or sources()
    return evidence(stores.get(PUBLISHED, next(iter(stores.values()))))


def caveats(runs: pd.DataFrame) -> Iterator[Block]:
    if runs["synthetic"].any():
        yield note(
            "Runs marked “stand-in” used generated images. They show that the code works, and are "
            "no evidence for or against any claim.",
            "banner",
        )
    if copies := [text for text in runs.loc[~runs["synthetic"], "caveat"].unique() if text]:
        yield note(f"Data: {'; '.join(copies)}.", "caption")


def heading(title: str, stores: Collection[str]) -> list[Block]:
    """Whose runs follow, unless the published ones are the only ones."""
    return [] if list(stores) == [PUBLISHED] else [note(title, "source")]


def how_to_run(notebook: str, runs: pd.DataFrame) -> tuple[str, str]:
    """What the runs that ``runs`` lacks would cost, where that is known, and the command."""
    cells, speed = PROTOCOL.get(notebook), read_speed(published_dir())
    how = "To run it"
    if cells and speed and (seconds := cost(cells, runs, speed))[1]:
        how += f", in an estimated {words.between(*seconds)} ({speed['hardware']})"
    return how, f"papermill notebooks/{notebook} -p profile paper"


class Report:
    """The runs that match a pandas query, and those that this notebook has just asked for."""

    def __init__(self, study: "Study", query: str) -> None:
        asked = {job.spec.run_id for job in study.jobs}
        self.notebook = f"{study.experiment}.ipynb"
        stores = sources()
        self.published = published(stores)
        self.sources = {
            title: runs[runs.eval(query, engine="python") | runs["run_id"].isin(asked)]
            for title, runs in stores.items()
            if len(runs)
        }
        show([stylesheet()])

    def show(self, view: View, *arguments: Any, query: str = "", failures: bool = False) -> None:
        """Show ``view(runs, *arguments)`` for each store; with ``failures``, failed runs too."""
        blocks: list[Block] = []
        for title, everything in self.sources.items():
            runs = everything.query(query, engine="python") if query else everything
            runs = runs if failures else finished(runs)
            if len(runs) and (made := [block for block in view(runs, *arguments) if block.html]):
                blocks += [*heading(title, self.sources), *made, *caveats(runs)]
        if not blocks:
            how, command = how_to_run(self.notebook, self.published)
            blocks = [note(f"Not run. {how}:", "note", command)]
        show(blocks)
