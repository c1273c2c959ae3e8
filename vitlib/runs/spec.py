"""What a run is: the settings that decide its result, and the job that carries them out."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vitlib.files import digest

if TYPE_CHECKING:
    import numpy as np

    from vitlib.data.dataset import Dataset
    from vitlib.data.splits import Split
    from vitlib.models.weights import Weights

Where = dict[str, Any]  # columns of `load_runs`, and their values


@dataclass(frozen=True)
class Fitting:
    """A recipe with every value filled in."""

    name: str
    optimizer: str  # sgd (momentum 0.9), adam, adamw, or lbfgs for a logistic regression
    lr: float
    epochs: int  # at most
    batch_size: int
    head_lr: float | None = None  # where the new head learns faster than the backbone
    lr_scale: float = 1.0
    clip: float | None = None
    zero_head: bool = False
    standardise: bool = False  # frozen features, by the training images' statistics
    halve_after: int | None = 5  # epochs without a lower validation loss
    stop_after: int | None = 7
    # Each of these enters a run's id only where it is set.
    weight_decay: float | None = None
    cosine: bool | None = None
    augment: str | None = None  # the id of the transform's trace
    penalties: tuple[float, ...] | None = None

    @property
    def stored(self) -> Where:
        optional = ("weight_decay", "cosine", "augment", "penalties")
        return {k: v for k, v in vars(self).items() if v is not None or k not in optional}


@dataclass(frozen=True)
class RunSpec:
    """All that decides a result. It holds no path, and no name that a path could change."""

    data_id: str
    task: str
    split: str
    test_share: float
    split_id: str
    seed: int
    mode: str
    weights: str
    image_size: int
    recipe: Fitting
    gray: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def stored(self) -> Where:
        return asdict(self) | {"recipe": self.recipe.stored}

    @cached_property
    def run_id(self) -> str:
        return digest(self.stored)

    @property
    def precision(self) -> str:
        return self.options.get("precision", "float32")

    def at(self, precision: str) -> "RunSpec":
        """The same run in another precision. float32 enters no id."""
        others = {key: each for key, each in self.options.items() if key != "precision"}
        return replace(
            self, options=others | ({"precision": precision} if precision != "float32" else {})
        )


@dataclass(frozen=True)
class About:
    """How a run is described to readers. None of it changes the result, or the id."""

    experiment: str
    profile: str
    dataset: str
    size: str
    synthetic: bool
    caveat: str
    classes: list[str]
    model: str
    family: str  # such as ViT or CNN; Mha2d or Conv2d
    pretraining: str
    traces: Where = field(default_factory=dict)  # of a user's `network` and `augment`


@dataclass(frozen=True, eq=False)
class Job:
    spec: RunSpec
    about: About
    dataset: "Dataset"
    split: "Split"
    weights: "Weights | None" = None  # for a backbone
    build: Callable[[int], Any] | None = None  # for any other network
    augment: Callable[[Any], Any] | None = None
    tests: Mapping[str, "Dataset"] = field(default_factory=dict)  # scored beside the record
    asked: Mapping[str, str] = field(default_factory=dict)  # what each of those is, as a hash
    variants: Mapping[str, "Dataset"] = field(default_factory=dict)  # of the test images, in it
    together: "np.ndarray | None" = None  # groups of images that no split may divide
    keep_model: bool = False
    keep_logits: bool = False
    on_epoch: Callable[[Where], Any] | None = None

    @property
    def header(self) -> dict[str, Any]:
        """How its record, or its failure, begins."""
        spec = self.spec
        return {"run_id": spec.run_id, "about": asdict(self.about), "settings": spec.stored}

    @property
    def label(self) -> str:
        from vitlib.runs.labels import job_label  # which reads its defaults from the tasks and arms

        return job_label(self.spec.stored, asdict(self.about))


@dataclass(frozen=True, eq=False)
class Draw:
    """A task's part of a job: the images of one seed."""

    data: "Dataset"
    split: "Split"
    data_id: str
    scheme: str
    test_share: float
    size: str
    image_size: int
    gray: bool = False
    options: Where = field(default_factory=dict)
    tests: Mapping[str, "Dataset"] = field(default_factory=dict)
    variants: Mapping[str, "Dataset"] = field(default_factory=dict)
    together: "np.ndarray | None" = None
    note: str = ""  # what the user should know of how they were drawn


@dataclass(frozen=True, eq=False)
class Learner:
    """An arm's part of a job."""

    name: str
    family: str
    pretraining: str
    mode: str
    identity: str  # of its weights, or of its trace
    fitting: Fitting
    options: Where
    parts: Where  # the fields of `Job` that build and feed it
    traces: Where = field(default_factory=dict)
