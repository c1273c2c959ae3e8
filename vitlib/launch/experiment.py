"""An experiment: conditions and settings, which make jobs, which make runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property

import pandas as pd
from pydantic import InstanceOf

from vitlib.analysis.selection import find
from vitlib.errors import VitlibError, listing
from vitlib.launch.local import disk_errors, run_locally, unfinished
from vitlib.launch.planner import Planner
from vitlib.observing import caching_traces
from vitlib.progress import say
from vitlib.runs.arms import Transfer
from vitlib.runs.conditions import Condition
from vitlib.runs.finding import with_its_tests
from vitlib.runs.frame import finished, load_with_failures, select
from vitlib.runs.job import Job
from vitlib.runs.settings import Settings
from vitlib.runs.store import Store
from vitlib.values import Where, value


@value
class Experiment:
    """Every condition, once for each seed. With ``train=False`` only users' code needs torch."""

    name: str
    conditions: list[InstanceOf[Condition]]
    settings: InstanceOf[Settings] = field(default_factory=Settings)

    def __post_init__(self) -> None:
        each = [plain for condition in self.conditions for plain in condition.each]
        object.__setattr__(self, "conditions", each)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.name, self.settings)

    @cached_property
    @caching_traces()
    def jobs(self) -> list[Job]:
        """Planning reads the data and finds the weights, since a run's id hashes both."""
        jobs = [job for condition in self.conditions for job in self.planner.jobs(condition)]
        shared: dict[str, tuple[Where, Where]] = {}  # those that differ only in tests are one run
        for job in jobs:
            tests, asked = shared.setdefault(job.run_id, ({}, {}))
            tests |= job.draw.tests
            for name, each in job.test_hashes.items():
                if asked.setdefault(name, each) != each:
                    raise VitlibError(f"Two different tests of one run are called {name!r}.")
        return [
            replace(job, draw=replace(job.draw, tests=tests), test_hashes=asked)
            for job in jobs
            for tests, asked in [shared[job.run_id]]
        ]

    @property
    def store(self) -> Store:
        return Store(self.settings.store_root)

    @property
    def run_ids(self) -> set[str]:
        """Of the runs that it trains; none if it only reports."""
        return {job.run_id for job in self.jobs} if self.settings.train else set()

    def where(self, condition: Condition) -> Where:
        seeds = list(range(self.settings.seeds))
        return {"max_epochs": self.settings.epochs, **condition.where, "seed": seeds}

    @caching_traces()
    def ids_in(self, runs: pd.DataFrame) -> set[str]:
        """Of those runs that it plans, found as a claim finds them, which trains nothing."""
        ids: set[str] = set()
        for condition in self.conditions if len(runs) else ():
            where = self.where(condition)
            alike = select(runs, {key: where[key] for key in ("split", "max_epochs", "seed")})
            ids |= set(find(alike, condition)["run_id"])
        return ids

    @caching_traces()
    def run(self) -> pd.DataFrame:
        """Train the runs that are not yet stored, and return the finished ones as `load_runs`.

        A run that diverges or runs out of memory is left out, and `finish` raises for it.
        """
        if not self.settings.train:
            runs = load_with_failures(self.store.root)
            return finished(self.as_asked(runs[runs["run_id"].isin(self.ids_in(runs))]))
        for plan in ("planner", "jobs"):  # code, settings and checkpoints may have changed since
            vars(self).pop(plan, None)
        store = self.store
        if self.settings.dry_run:
            from vitlib.launch.estimate import dry_run

            dry_run(self.jobs, store, self._devices()[0])
        else:
            self._train(store)
        return finished(self.as_asked(load_with_failures(store.root, self.run_ids)))

    @caching_traces()
    def as_asked(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Without the scores of other tests that were stored under the names of its own."""
        asked = defaultdict(set)
        for condition in self.conditions:
            for name, each in condition.data.test_hashes.items():
                asked[name].add(each)
        return with_its_tests(runs, asked)

    def finish(self) -> None:
        """Raise if a run failed. A notebook calls it last, after its tables have shown the gaps."""
        if self.settings.train and not self.settings.dry_run:
            say(f"Runs are stored in {self.store.root}")
            require_finished(self.jobs, self.store)

    def _devices(self) -> list[str]:
        from vitlib.training.device import choose_devices

        return choose_devices(self.settings.device)

    def _train(self, store: Store) -> None:
        todo = unfinished(self.jobs, store)
        stored = len(self.run_ids) - len(todo)
        say(f"{len(todo)} runs to train, {stored} already stored in {store.root}")
        if not todo:
            return
        if self.settings.executor == "local":
            devices = self._devices()
            prepare(todo)
            run_locally(todo, store, devices)
            return
        from vitlib.launch import slurm

        slurm.check_slurm()
        prepare(todo)
        slurm.run_on_slurm(todo, store, self.settings)


def prepare(jobs: Sequence[Job]) -> None:
    """Decode every image and load every backbone, so that bad input stops us before training."""
    from vitlib.launch.run import built
    from vitlib.training.device import keeping_all_rng_states

    draws = {job.draw for job in jobs}
    with disk_errors():
        for data, side in {(x, d.image_size) for d in draws for x in (d.data, *d.tests.values())}:
            data.pixels(side)
    transfers = (job for job in jobs if isinstance(job.arm, Transfer))
    kinds = {
        (x.hashed["weights"], x.draw.image_size, x.arm.mode, x.arm.options["readout"]): x
        for x in transfers
    }
    for job in kinds.values():
        with keeping_all_rng_states(), built(job):
            pass


def require_finished(jobs: Sequence[Job], store: Store) -> None:
    lines = [
        f"{job.label}: {(store.failure(job.run_id) or {}).get('cause', 'did not finish')}"
        for job in unfinished(jobs, store)
    ]
    if lines:
        raise VitlibError(
            f"{len(lines)} runs failed:{listing(lines)}\n"
            "The others are stored. Repeating the command tries only these again."
        )
