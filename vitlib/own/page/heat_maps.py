"""Pictures of what each backbone used, on the same few images."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vitlib.own.compared import Compared
from vitlib.own.design import PROBE, label
from vitlib.own.final import train_whole
from vitlib.own.page.heat import heat_map
from vitlib.own.scores import Predictions
from vitlib.report.blocks import Block, note, pictures
from vitlib.runs.job import Job
from vitlib.saved.model import SavedModel

_RIGHT, _WRONG = 4, 2
_SIDE = 160
_CLASSES = 10  # in the head of a backbone that was not saved, which only draws maps


def _examples(kept: Predictions) -> np.ndarray:
    """The surest right answers of a few classes, then the surest errors."""
    surest = np.argsort(-kept.confidence, kind="stable")
    right, wrong = surest[kept.right[surest]], surest[~kept.right[surest]]
    firsts = np.sort(np.unique(kept.labels[right], return_index=True)[1])
    return np.r_[right[firsts[:_RIGHT]], wrong[:_WRONG]]


def _overlaid(pixels: np.ndarray, heat: np.ndarray) -> Image.Image:
    size = (_SIDE, _SIDE)
    gray = Image.fromarray(pixels).resize(size).convert("L").convert("RGB")
    mask = Image.fromarray((200 * heat).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", size, "#ff5a00"), gray, mask)


def _others(compared: Compared, few: np.ndarray) -> list[tuple[str, Job]]:
    """Each other pretrained backbone, frozen under a head for the classes ``few``."""
    data = compared.found.dataset
    data = data.take(np.flatnonzero(np.isin(data.labels, few)))
    data = replace(data, labels=few.searchsorted(data.labels), classes=[*map(str, few)])
    pretrained = {each.arm.model: each for each in compared.arms if each.weights.file}
    pretrained.pop(compared.kept.arm.model, None)
    probes = [(replace(x.arm, mode="frozen", recipe=PROBE), x.weights) for x in pretrained.values()]
    return [(label(arm, weights), compared.design.final_job(arm, data)) for arm, weights in probes]


def heat_maps(compared: Compared, saved: SavedModel, out: Path) -> list[Block]:
    """Every map is for the saved model's own answer, on the hold-out if there is one."""
    shown, classes = compared.tested or compared.kept, compared.found.dataset.classes
    found = compared.tested.holdout.found if compared.tested else compared.found
    chosen, device = _examples(shown), saved.head.scale.device
    pixels = found.dataset.pixels(compared.design.folds.image_size)(chosen)
    with torch.no_grad():
        answers = saved(torch.tensor(pixels, device=device)).argmax(1).cpu().numpy()

    def maps(name: str, model: SavedModel, outputs: np.ndarray) -> Block:
        items = [
            (_overlaid(image, heat), f"for {classes[answer]}")
            for image, answer, output in zip(pixels, answers, outputs, strict=True)
            if (heat := heat_map(model, image, int(output))) is not None
        ]
        return pictures(items, f"{name}.") if items else note(f"{name} gives no map.")

    labels = (f"{found.names[i]}\n{classes[shown.labels[i]]}" for i in chosen)
    few = np.sort([*dict.fromkeys([*answers, *range(len(classes))])][:_CLASSES])
    others = ((name, train_whole(job, out)) for name, job in _others(compared, few))
    return [
        pictures(zip(map(Image.fromarray, pixels), labels, strict=True), "With their labels."),
        maps(f"{compared.kept.name}, the saved model", saved, answers),
        *(maps(name, model, few.searchsorted(answers)) for name, model in others),
    ]
