"""From a condition to its jobs: read the data, draw each seed's split, find the weights."""

from dataclasses import replace
from functools import cache, cached_property

from vitlib.data.catalog import built_in, require_no_namesake
from vitlib.data.corruptions import Corruption
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.files import digest, runs_dir
from vitlib.models.weights import resolve
from vitlib.progress import say
from vitlib.runs.arms import Arm, Network, Transfer
from vitlib.runs.conditions import Condition, make_job
from vitlib.runs.frame import load_with_failures
from vitlib.runs.recipes import Recipe
from vitlib.runs.settings import Settings
from vitlib.runs.spec import Draw, Job, Learner, Where
from vitlib.runs.tasks import Task
from vitlib.runs.traces import Trace, agree, network_trace, transform_trace, try_network


class Planner:
    """Conditions that share data or weights get the same objects, read once."""

    def __init__(self, experiment: str, settings: Settings) -> None:
        self.experiment, self.settings = experiment, settings
        self._told: set[str] = set()
        self.read, self._resolve = cache(self._read), cache(resolve)
        # Two of a user's corruptions may compare equal, and yet differ.
        self.draws = cache(self._draws)

    def _draws(self, task: Task, *asked: str) -> list[Draw]:
        draws = task.draws(self.read, self.settings.seeds)
        for test in task.tests.values():
            if isinstance(test, Corruption):
                test.require_working(draws[0].image_size)
        self._tell(draws[0].note)
        return draws

    def jobs(self, condition: Condition) -> list[Job]:
        settings, draws = self.settings, self.draws(condition.data, *condition.data.asked.values())
        shape = (len(draws[0].data.classes), draws[0].image_size)
        model = self._settled(condition.arm)
        arm = model.learner(*shape, condition.epochs or settings.epochs, self._resolve)
        arm = self._traced(arm, model, draws[0])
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

    def _traced(self, arm: Learner, model: Arm, draw: Draw) -> Learner:
        """With the ids of the user's network and transform, once both have been tried."""
        if isinstance(model, Network):
            shape = (len(draw.data.classes), draw.image_size)
            try_network(model.build, *shape)
            trace = self._known(network_trace(model.build, *shape, model.version))
            arm = replace(arm, identity=trace["id"], traces={"network": trace})
        if isinstance(recipe := model.recipe, Recipe) and recipe.augment is not None:
            side = draw.data.images.native or draw.image_size
            trace = self._known(transform_trace(recipe.augment, side, recipe.version))
            fitting = replace(arm.fitting, augment=trace["id"])
            arm = replace(arm, fitting=fitting, traces=arm.traces | {"augment": trace})
        return arm

    @cached_property
    def _traces(self) -> list[Trace]:
        stored = load_with_failures(runs_dir())["traces"]
        by_id = {trace["id"]: trace for traces in stored for trace in traces.values()}
        return [by_id[key] for key in sorted(by_id)]

    def _known(self, trace: Trace) -> Trace:
        """The stored or planned trace that agrees. A new one's id is only a name."""
        if known := next((other for other in self._traces if agree(trace, other)), None):
            return known
        self._traces.append(trace | {"id": digest(trace)})
        return self._traces[-1]

    def _tell(self, text: str) -> None:
        if self.settings.train and text and text not in self._told:
            self._told.add(text)
            say(text)

    def _read(self, name: str, task: str | None) -> Dataset:
        data = built_in(name, task, self.settings.data)
        if data.synthetic and self.settings.data == "auto":
            require_no_namesake(name)
        if data.caveat:
            fetch = f" `vitlib fetch {name}` gets the real one." if data.synthetic else ""
            self._tell(f"Data: {data.caveat}.{fetch}")
        return data
