"""From a condition to its jobs: read the data, draw each seed's split, find the weights."""

from functools import cache, cached_property, partial

from vitlib.data.catalog import read_and_tell
from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.models.weights import resolve
from vitlib.progress import say
from vitlib.runs.arms import Arm, LeNet, Transfer
from vitlib.runs.conditions import Condition
from vitlib.runs.corruptions import Corruption
from vitlib.runs.frame import load_with_failures
from vitlib.runs.job import Job
from vitlib.runs.modes import MODES
from vitlib.runs.settings import Settings
from vitlib.runs.tasks.task import Draw, Task
from vitlib.runs.traces import Trace, agree, network_trace, transform_trace, try_network
from vitlib.training.recipe import Recipe


class Planner:
    """Conditions that share data or weights get the same objects, read once."""

    def __init__(self, experiment: str, settings: Settings) -> None:
        self.experiment, self.settings = experiment, settings
        self._tell = cache(lambda text: say(text) if settings.train and text else None)  # once each
        self._read = cache(partial(read_and_tell, data=settings.data, tell=self._tell))
        self._resolve = cache(resolve)
        self._draws = cache(self._draw)

    def jobs(self, condition: Condition) -> list[Job]:
        task, arm, settings = condition.data, self._settled(condition.arm), self.settings
        draws, asked = self._draws(task, *task.test_hashes.values()), task.test_hashes
        side, weights = draws[0].image_size, None
        if isinstance(arm, Transfer) and isinstance(arm.model, str):
            weights = self._resolve(arm.model, MODES[arm.mode].pretrained).at(side)
            weights.require_known()
        elif isinstance(arm, LeNet):
            arm.check_side(side)
        traces, epochs = self._traces_of(arm, draws[0]), condition.epochs or settings.epochs
        recipe = arm.recipe_for(weights, side)
        return [
            Job(draw, arm, seed, recipe, epochs, weights, traces, asked, self.experiment, settings)
            for seed, draw in enumerate(draws)
        ]

    def _draw(self, task: Task, *asked: str) -> list[Draw]:
        """``asked`` is for the cache: two of a user's corruptions may compare equal, yet differ."""
        draws = task.draws(self._read, range(self.settings.seeds))
        for test in task.tests.values():
            if isinstance(test, Corruption):
                test.require_working(draws[0].image_size)
        self._tell(draws[0].note)
        return draws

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

    def _traces_of(self, arm: Arm, draw: Draw) -> dict[str, Trace]:
        """Of the user's network and transform, if any, once both have been tried."""
        traces = {}
        if not isinstance(arm, LeNet) and arm.build:
            shape = (len(draw.data.classes), draw.image_size)
            try_network(arm.build, *shape)
            traces["network"] = network_trace(arm.build, *shape, arm.version)
        if isinstance(recipe := arm.recipe, Recipe) and recipe.augment is not None:
            side = draw.data.images.native or draw.image_size
            traces["augment"] = transform_trace(recipe.augment, side, recipe.version)
        return {name: self._known(trace) for name, trace in traces.items()}

    @cached_property
    def _traces(self) -> list[Trace]:
        stored = load_with_failures(self.settings.store_root)["traces"]
        by_id = {trace["id"]: trace for traces in stored for trace in traces.values()}
        return [by_id[key] for key in sorted(by_id)]

    def _known(self, trace: Trace) -> Trace:
        """The stored or planned trace that agrees. A new one's id is only a name."""
        if known := next((other for other in self._traces if agree(trace, other)), None):
            return known
        self._traces.append(trace | {"id": digest(trace)})
        return self._traces[-1]
