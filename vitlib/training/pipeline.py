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
from vitlib.training.feed import Augmented, FromHost, Loaded, OnDevice, workers_for
from vitlib.training.loop import Feed, check_outputs, evaluate
from vitlib.training.recipe import Recipe


class Pipeline:
    """Cuts a module in two, and moves it to the device.

    Attributes:
        trained_part: The head, the top quarter and the head, or the whole module.
        extractor: The frozen layers below that, if any. They see each of our images only once.
    """

    def __init__(self, module: nn.Module, device: torch.device, precision: str = "float32") -> None:
        self.module, self.device, self.precision = module, device, precision
        is_ours = isinstance(module, Classifier | Layers | Head)
        self.trained_part: nn.Module = module if is_ours else AsBuilt(module)
        self.extractor: Extractor | None = None
        place(self.trained_part, device)
        if isinstance(module, Classifier) and (part := module.trained_part()) is not module:
            self.trained_part = part
            self.extractor = Extractor(module.backbone, device, part is not module.head, precision)

    def feed(self, data: Any, training: Recipe | None = None) -> Feed:
        """Batches of the inputs of ``trained_part``. The first of these cases that fits applies:

        - any other torch Dataset: its own items, through a DataLoader
        - a recipe for ``training`` that augments: N×3×H×W floats, changed in each epoch
        - the top quarter trains: the activations below it, read from the cache on disk
        - the head trains: all N×D features, held on the device
        - digits for a whole network: N×3×S×S floats, composed on the device
        - else: N×3×H×W floats, from the cache of pixels
        """
        device = self.device
        if not isinstance(data, ImageTensors):
            return Loaded(data, self.extractor.uncached if self.extractor else lambda x: x)
        from_pixels = partial(self._from_pixels, data)
        if training and training.augment:
            source = data.labels, data.pixels, training.augment
            return Augmented(*source, from_pixels, device, training.batch_size, workers_for(device))
        if self.extractor and not isinstance(self.trained_part, Head):  # too large to hold at once
            to_device = partial(upload, device=device)
            return FromHost(data.labels, self.extractor.cached(data).read, to_device, device)
        if self.extractor:
            features = torch.tensor(self.extractor.cached(data).values, device=device)
            return self._on_device(lambda positions: features[positions], data)
        if not isinstance(self.module, Classifier) and (composed := data.composed_on(device)):
            return self._on_device(composed, data)
        return FromHost(data.labels, data.pixels, from_pixels, device)

    def _on_device(self, inputs: Any, data: ImageTensors) -> OnDevice:
        return OnDevice(inputs, torch.tensor(data.labels, dtype=torch.long, device=self.device))

    def _from_pixels(self, data: ImageTensors, pixels: Tensor) -> Tensor:
        """Images travel as bytes, and grow on the device. A backbone resizes them itself."""
        side = None if isinstance(self.module, Classifier) else data.image_size
        images = as_floats(upload(pixels, self.device), side, data.gray)
        return self.extractor.uncached(images) if self.extractor else images

    def head_inputs(self, data: Any) -> tuple[Tensor, Tensor]:
        """A frozen backbone's N×D features in evaluation mode, and their labels."""
        assert isinstance(self.module, Classifier)
        extractor = self.extractor or Extractor(
            self.module.backbone, self.device, False, self.precision
        )
        if isinstance(data, ImageTensors):
            return torch.tensor(extractor.cached(data).values), torch.tensor(data.labels).long()
        pair = evaluate(nn.Identity(), Loaded(data, extractor.uncached), self.device, "float32", 32)
        return pair[0].cpu(), pair[1].cpu()

    def logits(self, examples: Feed, batch_size: int = 32) -> Tensor:
        logits, _ = evaluate(self.trained_part, examples, self.device, self.precision, batch_size)
        check_outputs(bool(logits.isfinite().all()))
        return logits
