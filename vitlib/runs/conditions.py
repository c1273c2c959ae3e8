"""What an experiment varies. A condition is a task and an arm; its runs differ only by seed."""

from dataclasses import replace

from pydantic import InstanceOf

from vitlib.runs.arms import Arm, Best, LeNet, Transfer
from vitlib.runs.tasks import Digits, Images, Task
from vitlib.values import Count, Where, value

# Every option that a record may hold, with the value that its absence means.
DEFAULTS: Where = {
    **Digits().options,
    **Images("mnist").options,
    **LeNet("Mha2d").options,
    **Transfer("", "CNN", precision="float32").options,
}
# Format 1 wrote these out even at their defaults, and run ids hash them.
_ALWAYS_STORED = (
    *("backgrounds", "blend", "embed", "heads", "pos_encoding", "layer_norm", "residual"),
    *("pooling", "depth", "first_width"),
)


def stored_options(options: Where) -> Where:
    """What enters a run's id. A newer option does so only where it is not at its default."""
    return {k: v for k, v in options.items() if k in _ALWAYS_STORED or v != DEFAULTS.get(k)}


@value
class Condition:
    """A task (``data``) and an arm (``model``). ``epochs`` replaces the experiment's cap."""

    data: InstanceOf[Task]
    model: Arm | InstanceOf[Best]
    epochs: Count | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, LeNet) and isinstance(self.data.image_size, int):
            self.model.check_side(self.data.image_size)

    @property
    def each(self) -> list["Condition"]:
        """A search is made of ordinary conditions."""
        arms = self.model.arms if isinstance(self.model, Best) else [self.model]
        return [replace(self, model=arm) for arm in arms]

    @property
    def arm(self) -> Arm:
        assert not isinstance(self.model, Best), "an experiment holds a search as its `each`"
        return self.model

    @property
    def where(self) -> Where:
        """How its runs are found among others."""
        epochs = {"max_epochs": self.epochs} if self.epochs else {}
        return {**self.data.where, **epochs, **self.arm.where}
