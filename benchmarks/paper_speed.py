"""Time the paper profile's networks here, for the book's estimate of what is not run.

    python benchmarks/paper_speed.py results/speed.json

The weights are random and the images a stand-in, since neither changes the speed.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import torch
from common import cold, timed
from vitlib.launch.digits import DigitsStudy

from vitlib.analysis.protocol import PROTOCOL
from vitlib.launch.estimate import per_image
from vitlib.launch.transfer import TransferStudy
from vitlib.runs.labels import LENET
from vitlib.training.device import choose_devices, hardware
from vitlib.training.loop import History, Trainer
from vitlib.training.setups import set_up


def main(out: Path) -> None:
    device = torch.device(choose_devices("auto")[0])
    options = {"profile": "paper", "data": "synthetic", "arms": "scratch", "seeds": 1}
    seconds = {}
    with cold() as folder:
        study = TransferStudy("benchmark", "kitti", options)
        study.add()
        for job in study.jobs:
            # A CPU is about as quick per image on a small batch, and a full one takes minutes.
            small = replace(job.spec, recipe=replace(job.spec.recipe, batch_size=8))
            on_cpu = device.type == "cpu"
            train, evaluate = per_image(replace(job, spec=small) if on_cpu else job, device)
            setup = set_up(job, device)
            trainer = Trainer(setup.model, job.spec.recipe, device)
            two = torch.arange(2)  # a step creates the optimiser's state
            trainer.step(setup.train.inputs(two), setup.train.labels[two])
            state = (folder / "checkpoint.pt", History(), setup.model.state_dict())
            head = replace(job, spec=replace(job.spec, mode="frozen"))
            seconds[job.about.model] = {
                "train_image": train,
                "evaluate_image": evaluate,
                "train_head_image": per_image(head, device)[0],
                "checkpoint": timed(lambda: trainer._save(*state)),  # noqa: B023
            }
        digits = DigitsStudy("benchmark", {"profile": "paper", "data": "synthetic", "seeds": 1})
        for cell in (cell for cells in PROTOCOL.values() for cell in cells if not cell.images):
            if cell.network not in seconds:
                digits.add(cell.where["family"], **{key: cell.where[key] for key in LENET})
                train, evaluate = per_image(digits.jobs[-1], device)
                seconds[cell.network] = {"train_image": train, "evaluate_image": evaluate}
    seconds = {
        name: {key: float(f"{value:.3g}") for key, value in each.items()}
        for name, each in seconds.items()
    }
    record = {"format": 1, "hardware": hardware(device), "torch": torch.__version__}
    out.write_text(json.dumps(record | {"seconds": seconds}, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
