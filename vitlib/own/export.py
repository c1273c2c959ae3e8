"""A saved model as one ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vitlib.data.images import resized
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.saved import SavedModel, load_model
from vitlib.overwriting import require_replaceable

TOLERANCE = 0.001
_OPENING = rb"\x08.\x12\x06vitlib"  # the version of the format, then the producer's name
_MOST_BYTES = 2**31  # of a protocol buffer


def export_onnx(folder: Path, path: Path) -> float:
    """Returns how far ONNX Runtime's probabilities lie from torch's, at most."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise VitlibError("Exporting needs ONNX: pip install onnx onnxruntime onnxscript")
    require_replaceable(path, _OPENING)
    model = load_model(folder)
    if sum(tensor.nbytes for tensor in model.parameters()) >= _MOST_BYTES:
        raise VitlibError("One ONNX file holds at most 2 GB. Keep a smaller backbone with --keep.")
    images = _trial_images(model.backbone.image_size)
    content = _convert(model, torch.from_numpy(images[:2]))
    if not (error := _disagreement(model, content, images)) <= TOLERANCE:
        raise VitlibError(
            f"In ONNX, {model.backbone.name} gives probabilities that are off by {error:.3g}, so "
            "nothing was written. Keep another backbone with --keep."
        )
    with atomic(path) as file:
        file.write(content)
    return error


def _trial_images(side: int) -> np.ndarray:
    """From a flat colour to fine noise."""
    rng = np.random.default_rng(0)
    cells = (rng.integers(0, 256, (n, n, 3), np.uint8) for n in (1, 3, 8, 24, side))
    return np.stack([resized(Image.fromarray(coarse), side) for coarse in cells])


def _convert(model: SavedModel, example: torch.Tensor) -> bytes:
    import onnx

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                torch.nn.Sequential(model, torch.nn.Softmax(1)).eval(),
                (example,),
                input_names=["images"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "N"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise VitlibError(
            f"PyTorch cannot export {model.backbone.name}: {error.__cause__!s:.300}\n"
            "Keep another backbone with --keep."
        ) from error
    assert program is not None
    proto = program.model_proto
    proto.producer_name, proto.producer_version = "vitlib", ""
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    facts = {"classes": model.classes, "image_size": model.backbone.image_size}
    facts |= {"scale": model.scale} if model.scale else {}
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in facts.items()})
    return proto.SerializeToString()


@torch.no_grad()
def _disagreement(model: SavedModel, content: bytes, images: np.ndarray) -> float:
    """In batches of other sizes than the one that was traced."""
    import onnxruntime

    wanted = model(torch.from_numpy(images)).softmax(1).numpy()
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        got = [session.run(None, {"images": batch})[0] for batch in np.split(images, [1])]
    except Exception as error:  # its errors share no base class
        raise VitlibError(
            f"ONNX Runtime cannot run {model.backbone.name}: {error}\n"
            "Keep another backbone with --keep."
        ) from error
    return float(np.abs(np.concatenate(got) - wanted).max())
