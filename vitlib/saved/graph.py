"""A classifier as an ONNX graph, which runs without the code that built it."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vitlib.data.tensors import resize
from vitlib.errors import VitlibError
from vitlib.observing import fixed_images

TOLERANCE = 0.001
OPSET, RUNTIME = 18, "1.16"  # the oldest ONNX Runtime in which such graphs were tried
_MOST_BYTES = 2**31  # of a protocol buffer


def has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))


def require_onnx() -> None:
    if not has_onnx():
        raise VitlibError("This needs ONNX: pip install onnx onnxruntime onnxscript")


class Graph(nn.Module):
    """Runs a graph on N×H×W×3 images, on the CPU and without gradients."""

    def __init__(self, content: bytes, name: str, image_size: int) -> None:
        super().__init__()
        require_onnx()
        import onnxruntime

        self.content, self.name, self.image_size = content, name, image_size
        self._session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def forward(self, images: Tensor) -> Tensor:
        pixels = resize(images.permute(0, 3, 1, 2).float(), self.image_size)
        pixels = pixels.permute(0, 2, 3, 1).round().byte()
        (output,) = self._session.run(None, {"images": pixels.cpu().numpy()})
        return torch.from_numpy(output).to(images.device)


def _exported(model: nn.Module, example: Tensor, name: str) -> Any:
    """The graph from ``images`` to ``logits``, for a batch of any length."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        # Fused attention lays its output out otherwise than the graph does, which stops Swin's.
        with warnings.catch_warnings(action="ignore"), sdpa_kernel(SDPBackend.MATH):
            # Left to trace it, PyTorch 2.8's exporter would freeze a branch on the pixels.
            batch = ({0: torch.export.Dim.DYNAMIC},)
            program = torch.onnx.export(
                torch.export.export(model, (example,), dynamic_shapes=batch, strict=False),
                input_names=["images"],
                output_names=["logits"],
                dynamic_shapes=({0: "N"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # tracing raises many kinds
        cause = error.__cause__ or error
        raise VitlibError(f"PyTorch cannot export {name}: {cause!s:.300}") from error
    assert program is not None
    return program.model_proto


def to_graph(model: nn.Module, name: str, side: int) -> tuple[Any, float]:
    """The graph from uint8 ``images`` to ``logits``, and the largest error of its probabilities."""
    require_onnx()
    import onnx

    if sum(tensor.nbytes for tensor in model.parameters()) >= _MOST_BYTES:
        raise VitlibError(f"One ONNX file holds at most 2 GB, and {name} is larger.")
    proto = _exported(model, torch.tensor(fixed_images(2, side)), name)
    proto.producer_name, proto.producer_version = "vitlib", ""
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True)
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return proto, _disagreement(model, proto, name, side)


@torch.no_grad()
def _disagreement(model: nn.Module, proto: Any, name: str, side: int) -> float:
    images = torch.tensor(fixed_images(5, side))
    try:
        graph = Graph(proto.SerializeToString(), name, side)
        got = torch.cat([graph(images[:1]), graph(images[1:])])  # not the traced size of batch
    except Exception as error:  # its errors share no base class
        raise VitlibError(f"ONNX Runtime cannot run {name}: {error}") from error
    if not (gap := float((got.softmax(1) - model(images).softmax(1)).abs().max())) <= TOLERANCE:
        raise VitlibError(f"In ONNX, {name} gives probabilities that are off by {gap:.3g}.")
    return gap
