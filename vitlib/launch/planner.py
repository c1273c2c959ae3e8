"""From a condition to its jobs: read the data, draw each seed's split, find the weights."""

from dataclasses import replace
from functools import cache

from vitlib.data.catalog import built_in
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.files import runs_dir
from vitlib.models.weights import resolve
from vitlib.progress import say
from vitlib.runs.arms import Arm, Transfer
from vitlib.runs.conditions import Condition, make_job
from vitlib.runs.frame import load_with_failures
from vitlib.runs.identity import goes_by_name
from vitlib.runs.settings import Settings
from vitlib.runs.spec import Job, Learner, Where


class Planner:
    """Conditions that share data or weights get the same objects, read once."""

    def __init__(self, experiment: str, settings: Settings) -> None:
        self.experiment, self.settings = experiment, settings
        self._told: set[str] = set()
        self._heirs: dict[tuple[str, str], Learner] = {}
        self.read, self._resolve = cache(self._read), cache(resolve)
        self._stored = cache(load_with_failures)
        # Two of a user's corruptions may compare equal, and yet differ.
        self.draws = cache(lambda task, *asked: task.draws(self.read, settings.seeds))

    def jobs(self, condition: Condition) -> list[Job]:
        settings, draws = self.settings, self.draws(condition.data, *condition.data.asked.values())
        shape = (len(draws[0].data.classes), draws[0].image_size)
        model = self._settled(condition.arm)
        arm = model.learner(*shape, condition.epochs or settings.epochs, self._resolve)
        if arm.former not in ("", arm.identity):
            arm = self._as_stored(arm)
        jobs = (make_job(d, arm, n, self.experiment, settings.profile) for n, d in enumerate(draws))
        wishes: Where = {"asked": condition.data.asked, "keep_model": settings.keep_models}
        return [replace(job, **wishes, on_epoch=settings.on_epoch) for job in jobs]

    def _settled(self, arm: Arm) -> Arm:
        if not isinstance(arm, Transfer):
            return arm
        if arm.precision == "float16" and self.settings.train and self._mixed() == "float32":
            raise VitlibError("The precision float16 needs CUDA. Use bfloat16 or float32.")
        return arm.settled(self._mixed)

    def _mixed(self) -> str:
        settings = self.settings
        if not settings.train:
            return "float32"
        if settings.executor == "slurm":  # whose GPUs cannot be seen from here
            return "bfloat16" if settings.slurm_gpus and settings.device != "cpu" else "float32"
        from vitlib.training.device import mixed_precision

        return mixed_precision(settings.device)

    def _as_stored(self, arm: Learner) -> Learner:
        """With its former id, if the store holds its runs under that."""
        if not goes_by_name(self._stored(runs_dir()), arm.name, arm.former):
            return arm
        heir = self._heirs.setdefault((arm.name, arm.former), arm)
        if heir.identity != arm.identity and heir.parts["build"] is not arm.parts["build"]:
            raise VitlibError(
                f"Stored runs of {arm.name} fit two of these networks. Rename the one that they "
                "are not of."
            )
        self._tell(
            f"An earlier release trained {arm.name}, and did not record what its function takes or "
            "captures. Those runs are kept. If that has changed since, rename the network."
        )
        return replace(arm, identity=arm.former, methods=None)  # new runs go by name too

    def _tell(self, text: str) -> None:
        if self.settings.train and text not in self._told:
            self._told.add(text)
            say(text)

    def _read(self, name: str, task: str | None) -> Dataset:
        data = built_in(name, task, self.settings.data)
        if data.caveat:
            fetch = f" `vitlib fetch {name}` gets the real one." if data.synthetic else ""
            self._tell(f"Data: {data.caveat}.{fetch}")
        return data
