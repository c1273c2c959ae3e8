"""A saved model as one ONNX file."""

import json
import re
from pathlib import Path

import numpy as np

from vitlib.data.cache import file_key
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.overwriting import require_replaceable
from vitlib.progress import say
from vitlib.saved.files import FILE, load_model
from vitlib.saved.graph import OPSET, RUNTIME, Graph, require_onnx, to_graph

_OPENING = rb"\x08.\x12\x06vitlib"  # the version of the format, then the producer's name


def _hash(folder: Path) -> str:
    path = folder.expanduser()
    return file_key(path if path.is_file() else path / FILE).hex()


def renew_exports(folder: Path) -> None:
    """The export that the report suggests must not go on standing for an earlier model."""
    content = path.read_bytes() if (path := folder / "model.onnx").is_file() else b""
    if not re.match(_OPENING, content, re.DOTALL) or _hash(folder).encode() in content:
        return
    earlier = path.replace(path.with_name("model.earlier.onnx"))
    say(f"{path} was of the earlier model, and is now {earlier.name}.")
    try:
        say(export_onnx(folder, path))
    except VitlibError as error:
        say(f"The new model was not exported: {error}")


def export_onnx(folder: Path, path: Path) -> str:
    """Returns what the file's user needs to know."""
    require_onnx()
    import onnx

    require_replaceable(path, _OPENING)
    model = load_model(folder)
    name, side = model.backbone.name, model.side
    said = f"Wrote {path}, in opset {OPSET}, for ONNX Runtime {RUNTIME} or later."
    if isinstance(model.backbone, Graph):  # which was checked when it was kept
        proto = onnx.load_from_string(model.backbone.content)
    else:
        try:
            proto, gap = to_graph(model, name, side)
        except VitlibError as error:
            raise VitlibError(f"{error}\nSo nothing was written. Keep another model.") from error
        said += f" Its probabilities are within {gap:.1g} of torch's."
    facts: dict[str, object] = {
        "classes": model.classes,
        "image_size": side,
        "model": _hash(folder),
    }
    make_node, logits = onnx.helper.make_node, "logits"
    if model.shares:
        prior = np.log(model.shares, dtype=np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(prior, "log_shares"))
        proto.graph.node.append(make_node("Add", [logits, "log_shares"], [logits := "with_shares"]))
        facts["shares"] = model.shares
        said += (
            " To weigh all classes alike, choose by probability over the shares in its metadata."
        )
    proto.graph.node.append(make_node("Softmax", [logits], ["probabilities"], axis=1))
    proto.graph.output[0].name = "probabilities"
    if model.scale:
        facts["scale"] = model.scale
        said += " Give deep images the scale in its metadata: vitlib.read_image(path, scale)."
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in facts.items()})
    with atomic(path) as file:
        file.write(proto.SerializeToString())
    return said
