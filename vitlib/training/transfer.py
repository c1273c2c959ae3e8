"""A backbone under a new head."""

from collections import OrderedDict
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from vitlib.models.backbones import Backbone, Classifier, Head
from vitlib.models.top import Top
from vitlib.runs.spec import Job
from vitlib.training.features import Extractor, extractor
from vitlib.training.loop import Examples
from vitlib.training.setup import Part, Setup, count_parameters, from_host


def cached_layers(job: Job, device: torch.device) -> Extractor | None:
    """The layers whose output is the same in every epoch, if any."""
    spec = job.spec
    if job.weights is None or spec.mode not in ("frozen", "top") or _batch_statistics(job):
        return None
    top = spec.mode == "top"
    return extractor(job.weights, spec.image_size, spec.gray, device, top, spec.bfloat16)


def _batch_statistics(job: Job) -> bool:
    """The weights are frozen, but the backbone is left in training mode, BatchNorm included."""
    return job.spec.mode == "frozen" and job.spec.options.get("batch_norm") == "train"


def transfer_setup(job: Job, device: torch.device) -> Setup:
    extract = cached_layers(job, device)
    if extract is None:
        return _from_pixels(job, device)
    features = extract(job.dataset)
    if job.spec.mode == "top":
        classifier = _classifier(job, deepcopy(extract.backbone))
        model = nn.Sequential(OrderedDict(top=Top(classifier.backbone), head=classifier.head))
        setup = _setup(job, model, classifier, from_host(job, features.read, device))
    else:
        classifier = _classifier(job, extract.backbone)
        if job.spec.recipe.standardise:
            classifier.head.standardise(torch.tensor(features.values[job.split.train]))
        setup = _setup(job, classifier.head, classifier, _on_device(job, features.values, device))
    setup.feature_seconds = float(features.seconds[np.r_[job.split.train, job.split.val]].sum())
    setup.same_hardware = features.same_hardware
    return setup


def _from_pixels(job: Job, device: torch.device) -> Setup:
    assert job.weights is not None
    spec = job.spec
    extractor.cache_clear()  # free the device
    torch.manual_seed(spec.seed)
    classifier = _classifier(job, Backbone(job.weights, spec.image_size, spec.gray))
    if _batch_statistics(job):
        classifier.backbone.requires_grad_(False)
        if spec.recipe.standardise:
            extract = Extractor(
                job.weights, spec.image_size, spec.gray, device, False, spec.bfloat16
            )
            features = extract(job.dataset.take(job.split.train))
            classifier.head.standardise(torch.tensor(features.values))
    pixels = from_host(job, job.dataset.pixels(spec.image_size), device)
    return _setup(job, classifier, classifier, pixels)


def _on_device(job: Job, values: np.ndarray, device: torch.device) -> Part:
    return lambda rows: Examples(
        torch.tensor(values[rows], device=device).__getitem__,
        torch.tensor(job.dataset.labels[rows], dtype=torch.long, device=device),
    )


def _classifier(job: Job, backbone: Backbone) -> Classifier:
    torch.manual_seed(job.spec.seed)
    head = Head(backbone.width, len(job.dataset.classes))
    if job.spec.recipe.zero_head:
        nn.init.zeros_(head.linear.weight)
        nn.init.zeros_(head.linear.bias)
    return Classifier(backbone, head)


def _setup(job: Job, model: nn.Module, classifier: Classifier, part: Part) -> Setup:
    train, val, test = (part(rows) for rows in (job.split.train, job.split.val, job.split.test))
    parameters = count_parameters(classifier)
    return Setup(model, train, val, {"test": test}, parameters, classifier=classifier)
