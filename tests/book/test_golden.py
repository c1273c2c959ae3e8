"""What must not move: the ids of the published runs, and the verdicts that the first 515 give."""

import shlex

import pandas as pd
import pytest

from helpers import ROOT, chapter_of, experiment_of
from vitlib import Digits, LeNet, load_runs
from vitlib.data import catalog
from vitlib.errors import VitlibError
from vitlib.report.stores import PUBLISHED
from vitlib.runs import conditions
from vitlib.runs.frame import load_with_failures, select

GOLDEN, RESULTS = ROOT / "tests/golden", ROOT / "results"


def published_commands(lossless):
    above, below = (RESULTS / "commands.sh").read_text().split("those below the lossless one")
    for line in (below if lossless else above).splitlines():
        if line.startswith("papermill"):
            _, path, *flags = shlex.split(line)
            yield (
                path.removeprefix("notebooks/").removesuffix(".ipynb"),
                dict(zip(flags[1::3], flags[2::3], strict=True)),
            )


@pytest.mark.slow
@pytest.mark.parametrize("lossless", [False, True])
def test_the_published_commands_plan_exactly_the_published_ids(real_data, monkeypatch, lossless):
    """The lossless CIFAR-10 has a data folder of its own, with the ten domains and the toys."""
    from functools import cache

    for name in ("kitti", "cifar10", *(["aerial", "eth80"] if lossless else ["cifar10/train"])):
        real_data(name)
    commands = published_commands(lossless)
    monkeypatch.setattr(catalog, "built_in", cache(catalog.built_in))  # each is read once
    try:
        planned = [experiment_of(name, **flags).run_ids for name, flags in commands]
    except VitlibError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip(f"needs pretrained weights: {error}")
    runs = load_runs(RESULTS)
    below = runs["experiment"].isin(["when", "damage", "toys"])
    below |= (runs["dataset"] == "cifar10") & (runs["caveat"] == "")
    own = runs[below == lossless]  # the domains share some with KITTI
    assert set(own["run_id"]) <= set().union(*planned) <= set(runs["run_id"])


def test_the_published_commands_describe_exactly_the_published_runs():
    """The same without data or weights, by the settings that the records hold."""
    runs, found = load_runs(RESULTS), set()
    for lossless in (False, True):
        copy = runs[(runs["dataset"] != "cifar10") | ((runs["caveat"] == "") == lossless)]
        for name, flags in published_commands(lossless):
            experiment = experiment_of(name, **flags, train=False)
            wheres = {str(where): where for where in map(experiment.where, experiment.conditions)}
            own = pd.concat(select(copy, where) for where in wheres.values())
            assert len(own) == len(wheres) * experiment.settings.seeds, (name, flags)
            found |= set(own["run_id"])
    assert found == set(runs["run_id"])


def test_a_new_option_enters_an_id_only_where_it_is_used(monkeypatch):
    monkeypatch.setitem(conditions.DEFAULTS, "dropout", 0.0)
    old = conditions.stored_options(Digits().options | LeNet("Mha2d").options)
    assert conditions.stored_options(old | {"dropout": 0.0}) == old and len(old) == 10
    assert conditions.stored_options(old | {"dropout": 0.5}) == old | {"dropout": 0.5}


def test_golden_verdicts(monkeypatch):
    """Only a change of the rule may change this table."""
    runs = load_with_failures(RESULTS, set((GOLDEN / "runs.txt").read_text().split()))
    table = pd.read_csv(GOLDEN / "verdicts.csv")
    assert len(runs) == 515
    monkeypatch.setattr("vitlib.report.chapter.sources", lambda: {PUBLISHED: runs})
    for notebook, rows in table.groupby("notebook"):
        chapter = chapter_of(notebook)
        for row in rows.itertuples():
            verdict = chapter.verdict(row.key)
            assert verdict.word == row.verdict, row.key
            if test := verdict.test:
                golden = [row.estimate, row.ci_low, row.ci_high]
                assert [test.mean_diff, test.ci_low, test.ci_high] == pytest.approx(
                    golden, abs=1e-4
                )
