"""A backbone under a new head."""

from collections import OrderedDict
from copy import deepcopy
from functools import partial

import torch
from torch import nn

from vitlib.data.dataset import Dataset
from vitlib.models.backbones import Backbone, Classifier, Head
from vitlib.models.frozen import is_long
from vitlib.models.top import Top
from vitlib.runs.modes import MODES
from vitlib.runs.spec import Job
from vitlib.training.device import upload
from vitlib.training.features import Extractor, extractor
from vitlib.training.feed import Examples, FromHost
from vitlib.training.setup import Setup


def cached_layers(job: Job, device: torch.device) -> Extractor | None:
    """The layers whose output for an image is the same in every epoch, if any."""
    spec, mode = job.spec, MODES[job.spec.mode]
    if job.weights is None or mode.cached == "none" or spec.options.get("batch_norm") == "train":
        return None
    # By all its images and not the uncached ones, so that a resumed run takes the same route.
    top, long = not mode.head_only, is_long(len(job.dataset), spec.image_size)
    return extractor(job.weights, spec.image_size, spec.gray, device, top, spec.precision, long)


def transfer_setup(job: Job, device: torch.device) -> Setup:
    if (extract := cached_layers(job, device)) is None:
        return _from_pixels(job, device)
    head_only, to_device = MODES[job.spec.mode].head_only, partial(upload, device=device)
    train, val = (extract(job.dataset.take(rows)) for rows in (job.split.train, job.split.val))
    whole = _classifier(job, extract.backbone if head_only else deepcopy(extract.backbone))
    model: nn.Module = whole.head
    if not head_only:
        model = nn.Sequential(OrderedDict(top=Top(whole.backbone), head=whole.head))
    elif job.spec.recipe.standardise:
        whole.head.standardise(torch.tensor(train.values))

    def examples(data: Dataset) -> Examples:
        if not head_only:  # too large to hold at once
            return FromHost(data.labels, extract(data).read, to_device, device)
        labels = torch.tensor(data.labels, dtype=torch.long, device=device)
        return Examples(torch.tensor(extract(data).values, device=device).__getitem__, labels)

    seconds = float(train.seconds.sum() + val.seconds.sum())
    same_hardware = train.same_hardware and val.same_hardware
    return Setup(model, whole, examples, extract.on_device, device, seconds, same_hardware)


def _from_pixels(job: Job, device: torch.device) -> Setup:
    assert job.weights is not None
    spec, to_device = job.spec, partial(upload, device=device)
    extractor.cache_clear()  # free the device
    torch.manual_seed(spec.seed)
    whole = _classifier(job, Backbone(job.weights, spec.image_size, spec.gray))
    if MODES[spec.mode].head_only:  # its weights are frozen, but its BatchNorm is left training
        whole.backbone.requires_grad_(False)
    if spec.recipe.standardise:
        extract = Extractor(job.weights, spec.image_size, spec.gray, device, False, spec.precision)
        whole.head.standardise(torch.tensor(extract(job.dataset.take(job.split.train)).values))

    def examples(data: Dataset) -> Examples:
        return FromHost(data.labels, data.pixels(spec.image_size), to_device, device)

    return Setup(whole, whole, examples, to_device, device)


def _classifier(job: Job, backbone: Backbone) -> Classifier:
    for name, parameter in backbone.net.named_parameters():
        parameter.requires_grad_(MODES[job.spec.mode].trains(name))
    torch.manual_seed(job.spec.seed)
    head = Head(backbone.width, len(job.dataset.classes))
    if job.spec.recipe.zero_head:
        nn.init.zeros_(head.linear.weight)
        nn.init.zeros_(head.linear.bias)
    return Classifier(backbone, head)
