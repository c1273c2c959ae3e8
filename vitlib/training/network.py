"""LeNet, or a user's own ``torch.nn.Module``: any network that takes floats from 0 to 1."""

from functools import partial

import torch
from torch import Tensor

from vitlib.data.backgrounds import Composed
from vitlib.data.dataset import Dataset
from vitlib.models.backbones import Plain, planes
from vitlib.models.lenet import Layers
from vitlib.runs.spec import Job
from vitlib.seeding import seed_all
from vitlib.training.device import AsBuilt, upload
from vitlib.training.digits import attention_maps, composed_on_device
from vitlib.training.feed import Examples, FromHost
from vitlib.training.setup import Setup


def network_setup(job: Job, device: torch.device) -> Setup:
    assert job.build is not None
    spec, side = job.spec, job.spec.image_size

    def floats(images: Tensor) -> Tensor:
        return planes(upload(images, device), side, spec.gray).expand(-1, 3, -1, -1) / 255

    def examples(data: Dataset) -> Examples:
        if isinstance(data.images, Composed):
            return composed_on_device(data, data.images, side, device)
        return FromHost(data.labels, data.pixels(side), floats, device)

    seed_all(spec.seed)
    network = job.build(len(job.dataset.classes))
    if not isinstance(network, Layers):
        whole = Plain(network, job.about.model, side, spec.gray)
        return Setup(AsBuilt(network), whole, examples, floats, device)
    whole = Plain(network, job.about.model, side, spec.gray, network.arguments)
    setup = Setup(network, whole, examples, floats, device)
    if spec.seed == 0 and isinstance(images := job.dataset.images, Composed):
        setup.arrays = partial(attention_maps, network, side, images.blend, device)
    return setup
