"""What every experiment's notebook does with its parameters and its list of runs."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from vitlib.data.catalog import SOURCES, built_in, is_present
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError, listing
from vitlib.files import data_dir, runs_dir
from vitlib.launch.local import disk_errors, run_locally, unfinished
from vitlib.launch.options import COMMON, checked
from vitlib.progress import say
from vitlib.runs.spec import Job
from vitlib.runs.store import Store


class Study:
    """``options`` holds every parameter. With ``train=False`` nothing imports torch."""

    profiles: ClassVar[dict[str, dict[str, Any]]]

    def __init__(
        self,
        experiment: str,
        needs: Sequence[str],
        parameters: Mapping[str, Any],
        defaults: Mapping[str, Mapping[str, Any]],
    ) -> None:
        """``defaults`` holds what this experiment changes in each profile."""
        self.experiment, self.store = experiment, Store(runs_dir())
        self.options = COMMON | (given := checked(parameters))
        self.jobs: list[Job] = []
        self._datasets: dict[tuple[str, str | None], Dataset] = {}
        profile, reason = self._choose_profile(needs)
        self.options = (
            COMMON | self.profiles[profile] | dict(defaults.get(profile, {})) | given
        ) | {"profile": profile}
        if self.trains:
            say(f"Profile {profile}: {reason}.")

    @property
    def trains(self) -> bool:
        return bool(self.options["train"])

    def _choose_profile(self, needs: Sequence[str]) -> tuple[str, str]:
        options = self.options
        if options["profile"] != "auto":
            return options["profile"], "as asked"
        if not self.trains:
            return "quick", ""
        if options["data"] == "synthetic":
            return "quick", "stand-in data was asked for"
        if absent := [SOURCES[name].title for name in needs if not is_present(name)]:
            return "quick", f"{' and '.join(absent)} not found under {data_dir()}"
        if options["executor"] == "slurm" and options["slurm_gpus"]:
            return "paper", "Slurm gives each run a GPU, and the real data is present"
        if self._devices()[0].startswith("cuda"):
            return "paper", "CUDA and the real data are present"
        return "quick", "no CUDA device is in use"

    def _devices(self) -> list[str]:
        from vitlib.training.device import choose_devices

        return choose_devices(str(self.options["device"]))

    def dataset(self, name: str, task: str | None = None) -> Dataset:
        task = task or SOURCES[name].tasks[0]
        if (name, task) not in self._datasets:
            data = built_in(name, task=task, data=self.options["data"])
            if self.trains and data.caveat and not any(n == name for n, _ in self._datasets):
                fetch = f" `vitlib fetch {name}` gets the real one." if data.synthetic else ""
                say(f"Data: {data.caveat}.{fetch}")
            self._datasets[name, task] = data
        return self._datasets[name, task]

    def run(self) -> None:
        """Train the runs that were added and are not yet stored."""
        if not self.trains:
            return
        options, store = self.options, self.store
        if options["dry_run"]:
            from vitlib.launch.estimate import dry_run

            dry_run(self.jobs, store, self._devices()[0])
            return
        todo = unfinished(self.jobs, store)
        stored = len({job.spec.run_id for job in self.jobs}) - len(todo)
        say(f"{len(todo)} runs to train, {stored} already stored in {store.root}")
        if not todo:
            return
        if options["executor"] == "slurm":
            from vitlib.launch import slurm

            slurm.check_slurm()
            prepare(todo)
            names = ("partition", "account", "gpus", "cpus", "minutes", "memory_gb")
            resources = slurm.Resources(*(options[f"slurm_{name}"] for name in names))
            slurm.run_on_slurm(todo, store, str(options["device"]), resources)
        else:
            devices = self._devices()
            prepare(todo)
            run_locally(todo, store, devices)

    def finish(self) -> None:
        """The last cell: after the tables have shown any gaps, make the exit code say so."""
        if self.trains and not self.options["dry_run"]:
            say(f"Runs are stored in {self.store.root}")
            require_finished(self.jobs, self.store)


def prepare(jobs: Sequence[Job]) -> None:
    """Decode every image and build every model, so that bad input stops us before training."""
    from vitlib.models.backbones import Backbone

    with disk_errors():
        for data, size in {(j.backgrounds or j.dataset, j.spec.image_size) for j in jobs}:
            data.pixels(size)
    for weights, size in {(job.weights, job.spec.image_size) for job in jobs}:
        if weights is not None:
            Backbone(weights, size)


def require_finished(jobs: Sequence[Job], store: Store) -> None:
    lines = [
        f"{job.label}: {(store.failure(job.spec.run_id) or {}).get('cause', 'did not finish')}"
        for job in unfinished(jobs, store)
    ]
    if lines:
        raise VitlibError(
            f"{len(lines)} runs failed:{listing(lines)}\n"
            "The others are stored. Repeating the command tries only these again."
        )
