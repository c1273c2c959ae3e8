"""A backbone under a new head."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from vitlib.models.backbones import Backbone, Classifier, Head
from vitlib.runs.spec import Job
from vitlib.training.features import extractor
from vitlib.training.loop import Examples
from vitlib.training.setup import Setup, count_parameters


def transfer_setup(job: Job, device: torch.device) -> Setup:
    assert job.weights is not None
    spec = job.spec
    if spec.mode == "frozen":
        extract = extractor(job.weights, spec.image_size, spec.gray, device)
        features = extract(job.dataset)
        values = torch.tensor(features.values, device=device)
        classifier = _classifier(job, extract.backbone)
        if spec.recipe.standardise:
            classifier.head.standardise(torch.tensor(features.values[job.split.train]))
        setup = _setup(job, classifier.head, classifier, lambda rows: values[rows], device)
        setup.feature_seconds = float(features.seconds[np.r_[job.split.train, job.split.val]].sum())
        setup.same_hardware = features.same_hardware
        return setup
    extractor.cache_clear()  # free the device
    torch.manual_seed(spec.seed)
    classifier = _classifier(job, Backbone(job.weights, spec.image_size, spec.gray))
    pixels = job.dataset.pixels(spec.image_size)
    return _setup(
        job, classifier, classifier, lambda rows: torch.from_numpy(pixels(rows)).to(device), device
    )


def _classifier(job: Job, backbone: Backbone) -> Classifier:
    torch.manual_seed(job.spec.seed)
    head = Head(backbone.width, len(job.dataset.classes))
    if job.spec.recipe.zero_head:
        nn.init.zeros_(head.linear.weight)
        nn.init.zeros_(head.linear.bias)
    return Classifier(backbone, head)


def _setup(
    job: Job,
    model: nn.Module,
    classifier: Classifier,
    inputs: Callable[[np.ndarray], torch.Tensor],
    device: torch.device,
) -> Setup:
    def part(rows: np.ndarray) -> Examples:
        labels = torch.tensor(job.dataset.labels[rows], dtype=torch.long, device=device)
        return Examples(lambda batch: inputs(rows[batch.numpy()]), labels)

    train, val, test = (part(rows) for rows in (job.split.train, job.split.val, job.split.test))
    parameters = count_parameters(classifier)
    return Setup(model, train, val, {"test": test}, parameters, classifier=classifier)
