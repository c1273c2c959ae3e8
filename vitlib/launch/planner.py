"""From a condition to its jobs: read the data, draw each seed's split, find the weights."""

from dataclasses import replace
from functools import cache

from vitlib.data.catalog import built_in
from vitlib.data.dataset import Dataset
from vitlib.models.weights import resolve
from vitlib.progress import say
from vitlib.runs.conditions import Condition, make_job
from vitlib.runs.settings import Settings
from vitlib.runs.spec import Job, Where


class Planner:
    """Conditions that share data or weights get the same objects, read once."""

    def __init__(self, experiment: str, settings: Settings) -> None:
        self.experiment, self.settings = experiment, settings
        self._told: set[str] = set()
        self.read, self._resolve = cache(self._read), cache(resolve)
        # Two of a user's corruptions may compare equal, and yet differ.
        self.draws = cache(lambda task, *asked: task.draws(self.read, settings.seeds))

    def jobs(self, condition: Condition) -> list[Job]:
        settings, draws = self.settings, self.draws(condition.data, *condition.data.asked.values())
        shape = (len(draws[0].data.classes), draws[0].image_size)
        arm = condition.arm.learner(*shape, condition.epochs or settings.epochs, self._resolve)
        jobs = (make_job(d, arm, n, self.experiment, settings.profile) for n, d in enumerate(draws))
        wishes: Where = {"asked": condition.data.asked, "keep_model": settings.keep_models}
        return [replace(job, **wishes, on_epoch=settings.on_epoch) for job in jobs]

    def _read(self, name: str, task: str | None) -> Dataset:
        data = built_in(name, task, self.settings.data)
        if self.settings.train and data.caveat and name not in self._told:
            self._told.add(name)
            fetch = f" `vitlib fetch {name}` gets the real one." if data.synthetic else ""
            say(f"Data: {data.caveat}.{fetch}")
        return data
