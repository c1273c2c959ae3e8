"""What is sent to Slurm and to workers, and which GPUs are used, without either."""

import os
import pickle
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import class_folders, run
from vitlib import LeNet, Recipe, Settings, load_dataset
from vitlib.data.dataset import ArrayImages, Dataset
from vitlib.errors import VitlibError
from vitlib.launch import slurm
from vitlib.launch.parcel import pack, unpack
from vitlib.runs.job import Job
from vitlib.runs.splits import Split
from vitlib.runs.store import Store
from vitlib.runs.tasks.task import Draw
from vitlib.training import device

PIXELS = np.random.default_rng(0).integers(0, 256, (333, 33, 33, 3), np.uint8)


def jobs_of(data, count):
    rows = np.arange(len(data))
    draw = Draw(data, Split(rows[::2], rows[1:4], rows[5:]), "", "random", 0.2, "", 33)
    return [Job(draw, LeNet("Conv2d"), seed, Recipe(), 1) for seed in range(count)]


@pytest.fixture
def jobs():
    rows = np.arange(len(PIXELS))
    return jobs_of(Dataset("set", ArrayImages(PIXELS), rows, rows % 2, ["a", "b"]), 5)


def test_a_parcel_holds_each_data_set_once(jobs, tmp_path):
    jobs += jobs_of(load_dataset(class_folders(tmp_path / "own", count=6)), 2)
    pack(jobs, tmp_path / "parcel")
    assert (tmp_path / "parcel").stat().st_size < 1.1 * PIXELS.nbytes
    for sent, got in zip(jobs, unpack(tmp_path / "parcel"), strict=True):
        assert (got.run_id, got.draw.data.keys) == (sent.run_id, sent.draw.data.keys)
        np.testing.assert_array_equal(*(j.draw.data.pixels(33)([0, 5]) for j in (got, sent)))


def test_a_notebooks_function_and_its_modules_reach_another_process(jobs, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/my_nets.py").write_text("WIDTH = 7")
    monkeypatch.syspath_prepend(tmp_path / "mine")
    cell = {"__name__": "__main__"}
    exec("import my_nets\ndef build(classes): return my_nets.WIDTH * classes", cell)
    pack([{"build": cell["build"]}], tmp_path / "parcel")
    code = "from vitlib.launch.parcel import *; print(unpack(Path('parcel'))[0]['build'](3))"
    assert run(sys.executable, "-c", code).stdout == "21\n"
    with pytest.raises(VitlibError, match="cannot be sent to other processes"):
        pack([replace(jobs[0], weights=threading.Lock())], tmp_path / "parcel")


@pytest.mark.skipif(os.name == "nt", reason="needs shell scripts")
def test_what_sbatch_is_given(jobs, tmp_path, monkeypatch, capsys):
    """The stand-in for sbatch keeps what it gets, and its jobs end in an error at once."""
    scripts = {
        "squeue": "",
        "srun": "",
        "sbatch": 'cp "$1" script; env > environment; echo Submitted batch job 7\n'
        "echo 'vitlib.errors.VitlibError: No GPU.' > runs/.slurm/7_0_0_log.err",
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    kept = ["SBATCH_QOS", "SBATCH_RESERVATION"]
    for name in (*kept, "SBATCH_ACCOUNT", "SBATCH_OUTPUT", "SBATCH_MEM_PER_CPU", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "1")
    wanted = {"account": "0123", "constraint": "a|b", "gpu_type": "a100", "array_limit": 2}
    wanted |= {"memory_gb": 8, "setup": "module purge\nmodule load cuda"}
    settings = Settings(**{f"slurm_{name}": value for name, value in wanted.items()})
    slurm.run_on_slurm(jobs, Store(tmp_path / "runs"), settings)

    lines = (tmp_path / "script").read_text().splitlines()
    for option in ("account=0123", "constraint='a|b'", "gres=gpu:a100:1", "array=0-4%2", "mem=8G"):
        assert f"#SBATCH --{option}" in lines
    assert lines.index("module load cuda") == lines.index("module purge") + 1
    names = [line.partition("=")[0] for line in (tmp_path / "environment").read_text().split()]
    assert sorted(name for name in names if name.startswith(("SBATCH", "SLURM_JOB"))) == kept
    assert os.environ["SBATCH_ACCOUNT"] == "1"
    sent = [path.read_bytes() for path in tmp_path.glob("runs/.slurm/*_submitted.pkl")]
    assert len(sent) == 5 and max(map(len, sent)) < 2000
    assert "cuda" in pickle.loads(sent[0]).args  # never the CPU of a node whose GPU is broken
    assert "7_0_0_log.err: No GPU." in capsys.readouterr().out
    assert not list(tmp_path.glob("runs/.slurm/*.parcel"))


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, starts=True, built="sm_75 sm_80 sm_86 sm_90a sm_120"):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"card {index}")
        device._say_once.cache_clear()

    return install


def test_a_broken_driver_is_named_at_the_start(cards, capsys):
    cards((8, 0), (8, 0), starts=False)
    assert device.choose_devices("auto") == ["cpu"]
    assert capsys.readouterr().out.count("Update the NVIDIA driver") == 1
    for wanted in ("cuda", "cuda:1"):
        with pytest.raises(VitlibError, match="Update the NVIDIA driver"):
            device.choose_devices(wanted)


def test_a_card_that_the_wheel_lacks_is_named_with_the_remedy(cards, capsys):
    cards((7, 0))
    with pytest.raises(VitlibError, match=r"card 0 \(compute capability 7\.0\).* CUDA 12\.6"):
        device.choose_devices("auto")
    assert device.choose_devices("cpu") == ["cpu"]
    cards((7, 0), (8, 9), (9, 0), (13, 0))
    assert device.choose_devices("auto") == ["cuda:1", "cuda:2"]
    assert "13.0). Install a newer PyTorch" in capsys.readouterr().out
    for built in ("sm_120 compute_120", "gfx90a"):
        cards((13, 0), built=built)
        assert device.choose_devices("cuda") == ["cuda:0"]


def test_a_cpu_build_beside_a_driver_is_named(cards, capsys, monkeypatch):
    cards(starts=False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    for driver, times in ((None, 0), ("nvidia-smi", 1)):
        monkeypatch.setattr("shutil.which", lambda _, found=driver: found)
        assert device.choose_devices("auto") == device.choose_devices("auto") == ["cpu"]
        assert capsys.readouterr().out.count("built without CUDA") == times
