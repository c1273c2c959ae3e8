"""Frozen features beside ONNX Runtime, and a transformer's training step beside stock PyTorch's.

Every side may reuse its memory. The images are noise, since that does not change the speed.
"""

import copy
import tempfile
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
import torch
from common import cold, in_turns, timed
from PIL import Image
from torch import Tensor, nn

from vitlib import Recipe, load_dataset
from vitlib.data.tensors import ImageTensors, as_floats
from vitlib.models.backbones import Backbone
from vitlib.models.cpu import reusing_memory
from vitlib.models.top import Top
from vitlib.models.weights import resolve
from vitlib.training.device import hardware
from vitlib.training.features import Extractor
from vitlib.training.loop import Trainer

CPU, BATCH = torch.device("cpu"), 16
DEIT, VIT = "deit_small_patch16_224.fb_in1k", "google/vit-base-patch16-224"
PIXELS = np.random.default_rng(0).integers(0, 256, (BATCH, 224, 224, 3), np.uint8)


def in_onnx_runtime(net: nn.Module, x: Tensor) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, axes = f"{folder}/net.onnx", {"x": {0: "images"}}
        torch.onnx.export(net, (x[:2],), path, input_names=["x"], dynamic_axes=axes, dynamo=False)
        return onnxruntime.InferenceSession(path, options)


@torch.no_grad()
def features(name: str) -> None:
    extract = Extractor(backbone := Backbone(resolve(name), 224), CPU)
    backbone.revision = backbone.weights.revision
    preparing = timed(partial(extract.rows_of, PIXELS[:1]))
    images = as_floats(torch.tensor(PIXELS[:8]))
    x, bare = backbone.normalised(images).contiguous(), copy.copy(backbone)
    bare.normalised = lambda images: images  # type: ignore[method-assign]
    session = in_onnx_runtime(bare, x)
    results = [extract.rows_of(PIXELS[:1]), session.run(None, {"x": x[:1].numpy()})[0]]
    errors = [np.abs(each - backbone(images[:1]).numpy()).max() for each in results]

    def ours() -> None:
        """From files to features that are read back from an empty cache."""
        with cold():
            assert (
                len(extract.cached(ImageTensors(load_dataset(folder / "set"), 224)).values) == BATCH
            )

    with cold() as folder:
        for i, image in enumerate(PIXELS):
            (folder / f"set/{i % 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"set/{i % 2}/{i}.jpg")
        ways: dict[str, Callable[[], object]] = {
            "vitlib": ours,
            "eight": partial(session.run, None, {"x": x.numpy()}),
            "single": lambda: [session.run(None, {"x": one.numpy()}) for one in x[:2].split(1)],
            "stock": partial(backbone, images),
        }
        seconds = in_turns(ways, 3)
    rate, stock = BATCH / seconds["vitlib"], 8 / seconds["stock"]
    peer = max(8 / seconds["eight"], 2 / seconds["single"])
    print(
        f"{name}, frozen: {preparing:.1f} s to prepare, then "
        f"{rate:.2f} images/s, {rate / peer:.2f}× ONNX Runtime ({peer:.2f}), "
        f"{rate / stock:.2f}× stock ({stock:.2f}); errors {errors[0]:.0e} and {errors[1]:.0e}",
        flush=True,
    )


def training(name: str, whole: bool) -> None:
    backbone, labels = Backbone(resolve(name), 224), torch.arange(BATCH) % 4
    body, inputs = (backbone if whole else Top(backbone)), as_floats(torch.tensor(PIXELS))
    if isinstance(body, Top):
        inputs = body.below(inputs[:1]).detach().repeat(BATCH, 1, 1)
    model = nn.Sequential(body, nn.Linear(backbone.width, 4)).train()
    stock = copy.deepcopy(model)
    if isinstance(top := stock[0], Top):  # its last block whole, not for the class token alone
        top.steps = nn.Sequential(*(getattr(step, "block", step) for step in top.steps))
    optimizer = torch.optim.SGD(stock.parameters(), 1e-4, 0.9)
    trainer = Trainer(model, Recipe("sgd", 1e-4), CPU)

    def plain() -> None:
        nn.functional.cross_entropy(stock(inputs), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    seconds = in_turns({"vitlib": partial(trainer.step, inputs, labels), "stock": plain}, 2)
    rate, peer = (BATCH / each for each in seconds.values())
    print(
        f"{name}, training {'all' if whole else 'the top'}: {rate:.2f} images/s, "
        f"{rate / peer:.2f}× stock ({peer:.2f})",
        flush=True,
    )


if __name__ == "__main__":
    print(hardware(CPU))
    with reusing_memory(CPU):  # as in a run
        for model in ("resnet50.a1_in1k", DEIT, "facebook/dinov2-small", VIT):
            features(model)
        for model, whole in ((VIT, False), (DEIT, False), (DEIT, True)):
            training(model, whole)
