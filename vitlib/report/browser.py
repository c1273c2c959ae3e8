"""What the run browser shows. Its two front ends, widgets and plain script, only choose from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from vitlib.analysis.contrasts import Contrast
from vitlib.analysis.stats import shapiro_p
from vitlib.report import figures, words
from vitlib.report.blocks import STATIC, Block, note
from vitlib.report.chapter import caveats, finished
from vitlib.report.confusion import confusion_table
from vitlib.report.tables import groups
from vitlib.runs.store import RECORD, DamagedRecord, read_predictions

STYLES = {"bands": "Mean and standard error", "seeds": "Each seed"}


@dataclass(frozen=True, eq=False)
class Setting:
    """Runs that share data and splits, so that any two arms can be paired."""

    runs: pd.DataFrame

    @property
    def arms(self) -> dict[str, pd.DataFrame]:
        counts = self.runs["backgrounds"].map(lambda n: "" if pd.isna(n) else f", n = {n:.0f}")
        return dict(groups(self.runs.assign(name=self.runs["arm"] + counts), "name"))

    @property
    def notes(self) -> str:
        return "".join(block.html for block in caveats(self.runs))

    def traces(self, curve: str, style: str) -> dict[str, list[figures.Trace]]:
        arms = self.arms
        lines = figures.styles(list(arms))
        return {
            name: list(figures.curve_traces(name, runs, curve, lines[name], style == "seeds"))
            for name, runs in arms.items()
        }

    def details(self) -> dict[str, Any]:
        """A label for each run, and its row."""
        return {
            f"{name}, seed {run.seed}": run
            for name, runs in self.arms.items()
            for run in runs.itertuples()
        }


def settings(stores: dict[str, pd.DataFrame]) -> dict[str, Setting]:
    return {
        f"{title}: {label}": Setting(own)
        for title, runs in stores.items()
        for label, own in groups(finished(runs), "setting")
    }


def paired(a: pd.DataFrame, b: pd.DataFrame) -> str:
    """The test of two arms, as sentences."""
    contrast = Contrast.of(a, b)
    if a is b or not contrast.n:
        return "Choose two different arms that share seeds."
    test, (first, second) = contrast.test(), contrast.values
    text = (
        f"Test accuracy {first.mean():.1%} against {second.mean():.1%} over {test.n} seeds: a "
        f"difference of {words.with_interval(test)} points. {test.note}"
    )
    ps = {
        "Raw p": contrast.test(corrected=False).p,
        "p with any overlap allowed for": test.p,
        "Shapiro–Wilk p": shapiro_p(first - second),
    }
    return text + "; ".join(f"{k}: {words.p_value(p)}" for k, p in ps.items() if p is not None)


def _flat(section: dict[str, Any]) -> str:
    values: dict[str, Any] = {}
    for key, value in section.items():
        values |= value if isinstance(value, dict) else {key: value}
    return ", ".join(f"{key} = {value}" for key, value in values.items() if key != "classes")


def detail(run: Any) -> str:
    """One run's confusion matrix, settings and provenance."""
    record = json.loads((Path(run.folder) / RECORD).read_bytes())
    try:
        arrays = read_predictions(run.folder)
        matrix = confusion_table(arrays["label"], arrays["predicted"], run.classes)
    except DamagedRecord:
        matrix = note("This run's predictions are missing or damaged.")
    sections = ("about", "settings", "result", "provenance")
    lines = [note(f"{name.title()}: {_flat(record[name])}") for name in sections]
    return "".join(block.html for block in (note(f"Run {run.run_id}", "source"), matrix, *lines))


def empty_plot() -> Any:
    return figures.plot({"": []}, "Epoch", figures.CURVES["val_accuracy"], height=480)


def static_browser(found: dict[str, Setting]) -> Block:
    """Everything is worked out here, and a script in the page only chooses among it."""
    payload = {
        "curves": figures.CURVES,
        "styles": STYLES,
        "layout": empty_plot().to_plotly_json()["layout"],
        "settings": {label: _payload(setting) for label, setting in found.items()},
    }
    data = (
        json.dumps(payload, separators=(",", ":")).replace("</", "<\\/").replace("<!", "\\u003c!")
    )
    page = (STATIC / "browser.html").read_text("utf-8")
    return Block(f'<script type="application/json" id="vl-runs">{data}</script>{page}')


def _payload(setting: Setting) -> dict[str, Any]:
    arms = setting.arms
    return {
        "arms": list(arms),
        "notes": setting.notes,
        "traces": {c: {s: setting.traces(c, s) for s in STYLES} for c in figures.CURVES},
        "tests": {a: {b: paired(arms[a], arms[b]) for b in arms} for a in arms},
        "runs": {label: detail(run) for label, run in setting.details().items()},
    }
