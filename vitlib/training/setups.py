"""Turn a job into a model and its examples."""

import torch

from vitlib.runs.spec import Job
from vitlib.training.digits import digits_setup
from vitlib.training.network import network_setup
from vitlib.training.setup import Setup
from vitlib.training.transfer import transfer_setup


def set_up(job: Job, device: torch.device) -> Setup:
    if job.build is not None:
        return network_setup(job, device)
    return (digits_setup if job.weights is None else transfer_setup)(job, device)
