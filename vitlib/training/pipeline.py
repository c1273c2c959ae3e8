"""From a data set to the part of a module that trains, by the quickest way that is exact."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from vitlib.data.tensors import ImageTensors, as_floats
from vitlib.models.classifier import Classifier, Head
from vitlib.models.lenet import Layers
from vitlib.models.placement import AsBuilt, place
from vitlib.training.device import upload
from vitlib.training.features import Extractor
from vitlib.training.feed import Augmented, Examples, FromHost, Loaded, workers_for
from vitlib.training.loop import Feed, check_outputs, evaluate
from vitlib.training.recipe import Recipe


class Pipeline:
    """Cuts a module in two, and moves it to the device.

    Attributes:
        model: What trains.
        extractor: The frozen layers below that, if any. They see each of our images only once.
    """

    def __init__(self, module: nn.Module, device: torch.device, precision: str = "float32") -> None:
        self.module, self.device, self.precision = module, device, precision
        is_ours = isinstance(module, Classifier | Layers | Head)
        self.model: nn.Module = module if is_ours else AsBuilt(module)
        self.extractor: Extractor | None = None
        place(self.model, device)
        if isinstance(module, Classifier) and (part := module.trained_part()) is not module:
            self.model = part
            self.extractor = Extractor(module.backbone, device, part is not module.head, precision)

    def feed(self, data: Any, training: Recipe | None = None) -> Feed:
        """The inputs of ``model``. A recipe for ``training`` has them augmented, if it says so."""
        device = self.device
        if not isinstance(data, ImageTensors):
            return Loaded(data, self.extractor.compute if self.extractor else lambda x: x)
        from_pixels = partial(self._from_pixels, data)
        if training and training.augment:
            source = data.labels, data.pixels, training.augment
            return Augmented(*source, from_pixels, device, training.batch_size, workers_for(device))
        if self.extractor and not isinstance(self.model, Head):  # too large to hold at once
            to_device = partial(upload, device=device)
            return FromHost(data.labels, self.extractor(data).read, to_device, device)
        if self.extractor:
            return self._held(
                torch.tensor(self.extractor(data).values, device=device).__getitem__, data
            )
        if not isinstance(self.module, Classifier) and (composed := data.composed_on(device)):
            return self._held(composed, data)
        return FromHost(data.labels, data.pixels, from_pixels, device)

    def _held(self, inputs: Any, data: ImageTensors) -> Examples:
        """Examples that lie on the device, so that no batch waits for the host."""
        return Examples(inputs, torch.tensor(data.labels, dtype=torch.long, device=self.device))

    def _from_pixels(self, data: ImageTensors, pixels: Tensor) -> Tensor:
        """Images travel as bytes, and grow on the device. A backbone resizes them itself."""
        side = None if isinstance(self.module, Classifier) else data.image_size
        images = as_floats(upload(pixels, self.device), side, data.gray)
        return self.extractor.compute(images) if self.extractor else images

    def head_inputs(self, data: Any) -> tuple[Tensor, Tensor]:
        """A frozen backbone's N×D features in evaluation mode, and their labels."""
        assert isinstance(self.module, Classifier)
        extractor = self.extractor or Extractor(
            self.module.backbone, self.device, False, self.precision
        )
        if isinstance(data, ImageTensors):
            return torch.tensor(extractor(data).values), torch.tensor(data.labels).long()
        pair = evaluate(nn.Identity(), Loaded(data, extractor.compute), self.device, "float32", 32)
        return pair[0].cpu(), pair[1].cpu()

    def logits(self, examples: Feed, batch_size: int = 32) -> Tensor:
        logits, _ = evaluate(self.model, examples, self.device, self.precision, batch_size)
        check_outputs(bool(logits.isfinite().all()))
        return logits
