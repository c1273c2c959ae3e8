"""How much of an experiment is stored, what the rest would cost, and the commands for both."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from vitlib.analysis.protocol import cost, stored_seeds
from vitlib.files import published_dir
from vitlib.launch.experiment import Experiment
from vitlib.report import words
from vitlib.report.blocks import Badge, Block, table


@dataclass(frozen=True)
class Plan:
    command: str
    stored: int
    planned: int
    seconds: Sequence[float] | None  # for the rest: the least and the most
    hardware: str

    @property
    def to_run(self) -> str:
        took = (
            self.seconds and f", in an estimated {words.between(*self.seconds)} ({self.hardware})"
        )
        return f"To run it{took or ''}: {self.command}"


def _published(name: str) -> str:
    path = (folder := published_dir()) and folder / name
    return path.read_text("utf-8") if path and path.is_file() else ""


def plan(experiment: Experiment, runs: pd.DataFrame) -> Plan:
    speed = json.loads(_published("speed.json") or '{"hardware": "", "seconds": {}}')
    wheres = ((condition, experiment.where(condition)) for condition in experiment.conditions)
    planned = list({str(where): (condition, where) for condition, where in wheres}.values())
    done = sum(stored_seeds(where, runs) for _, where in planned)
    total = len(planned) * experiment.settings.seeds
    return Plan(
        f"papermill notebooks/{experiment.name}.ipynb {experiment.settings.flags}".strip(),
        done,
        total,
        cost(planned, runs, speed) if done < total else None,
        speed["hardware"],
    )


def plan_table(plans: Sequence[Plan], name: str) -> Block:
    rows = [
        {
            "Command": each.command,
            "Stored": words.Cell(f"{each.stored} of {each.planned}", each.stored, of=each.planned)
            if each.stored
            else Badge("not run"),
            "The rest, estimated": each.seconds and words.between(*each.seconds),
        }
        for each in plans
        if each.stored < each.planned
    ]
    caption = "What is not run."
    if hardware := next((each.hardware for each in plans if each.seconds), ""):
        caption += (
            f" Estimates are for {hardware}, from a few timed steps of each network: if every run "
            "stops as early as it can, and if none stops early."
        )
    return table(rows, caption, name=name)


def commands(notebooks: Collection[str]) -> list[str]:
    """The lines of the published store's ``commands.sh`` that run these notebooks."""
    found = (
        re.fullmatch(r"papermill \S*?(\w+)\.ipynb.*", x)
        for x in _published("commands.sh").splitlines()
    )
    return [match[0] for match in found if match and match[1] in notebooks]
