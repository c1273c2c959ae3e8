"""Real processes, real signals and a real limit on file size."""

import json
import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest
import torch

from helpers import experiment_of, outcomes, papermill_command, run, start, wait_for
from vitlib import load_runs, views
from vitlib.errors import VitlibError
from vitlib.report.stores import sources
from vitlib.training.loop import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")]
SETTINGS = {"profile": "quick", "subset": 400, "seeds": 2, "epochs": 8, "device": "cpu"}
COMMAND = papermill_command("exp4_backgrounds", backgrounds=8, **SETTINGS)


def study_of(**changes):
    return experiment_of("exp4_backgrounds", backgrounds="8", **SETTINGS | changes)


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Exact equality holds for one number of threads, and workers divide theirs."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def undisturbed(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("VITLIB_RUNS", str(cache / "undisturbed"))
        study_of().run()
    return outcomes(cache / "undisturbed")


def files_of(store):
    return {path.name for path in store.glob("[0-9a-f]*/*")}


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    "sign, device",
    [
        (signal.SIGINT, "cpu"),
        (signal.SIGTERM, "cpu"),
        (signal.SIGKILL, "cpu"),
        (signal.SIGKILL, "cpu,cpu"),
    ],
)
def test_signal_loses_nothing_and_leaves_no_orphan(undisturbed, tmp_path, sign, device):
    store = tmp_path / "runs"
    # A test runner in the background hands down an ignored SIGINT; a terminal does not.
    process = start(
        [*COMMAND, "-p", "device", device],
        "log",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(
            lambda: (
                process.poll() is not None or files_of(store) >= {"checkpoint.pt", "record.json"}
            )
        )
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(sign)
        assert process.wait(60) != 0
    finally:
        process.kill()
    wait_for(lambda: all(map(has_ended, family)), seconds=20)
    assert len(load_runs()) < 4
    study_of().run()
    assert outcomes(store) == undisturbed
    assert files_of(store) == {"record.json", "predictions.npz"}


def test_two_commands_share_the_work(undisturbed, tmp_path):
    processes = [start(COMMAND, log) for log in ("a", "b")]
    assert [process.wait(600) for process in processes] == [0, 0]
    logs = (tmp_path / "a").read_text() + (tmp_path / "b").read_text()
    assert logs.count("  test accuracy ") == 4
    assert outcomes(tmp_path / "runs") == undisturbed


def test_one_worker_per_device(undisturbed, tmp_path, capsys):
    study_of(device="cpu,cpu").run()
    assert "4 of 4 runs have ended" in capsys.readouterr().out
    assert outcomes(tmp_path / "runs") == undisturbed


def test_a_script_without_a_main_guard_runs_once_and_keeps_its_workers(tmp_path):
    (tmp_path / "study.py").write_text("""
import vitlib
print("begun", flush=True)
condition = vitlib.Condition(vitlib.Digits(size=400, image_size=20), vitlib.LeNet("Conv2d"))
vitlib.Experiment("", [condition], vitlib.Settings(seeds=2, epochs=1, device="cpu,cpu")).run()
""")
    said = run(sys.executable, "study.py", check=True).stdout
    assert said.count("begun") == 1 and "2 of 2 runs have ended" in said
    assert "Traceback" not in said and "Warning" not in said


def test_full_disk_keeps_the_last_epoch(undisturbed, tmp_path, capsys):
    script = """
import resource
import vitlib
from vitlib.training.loop import Trainer
save = Trainer._save
def save_then_fill_up(self, path, asked, history, best):
    save(self, path, asked, history, best)
    if len(history.val_loss) == 3:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
Trainer._save = save_then_fill_up
condition = vitlib.Condition(vitlib.Digits(size=400, image_size=20), vitlib.LeNet("Conv2d"))
vitlib.Experiment("", [condition], vitlib.Settings(seeds=1, epochs=8, device="cpu")).run()
"""
    result = run(sys.executable, "-c", script)
    assert result.returncode == 1 and "The disk is full" in result.stdout
    assert files_of(tmp_path / "runs") == {"checkpoint.pt"}
    study_of(dry_run=True).run()
    assert "0 done, 1 partial, 3 missing. Up to" in capsys.readouterr().out
    study_of().run()
    assert "resuming after epoch 3" in capsys.readouterr().out
    assert outcomes(tmp_path / "runs") == undisturbed


@pytest.mark.parametrize("fault, cause", [("nan", "diverged"), ("memory", "out of memory")])
def test_failed_run_leaves_a_gap_and_the_rest_go_on(monkeypatch, fault, cause):
    fit = Trainer.fit

    def sabotaged(self, train, val, epochs, seed, *rest):
        if seed == 0 and isinstance(self.model[0], torch.nn.Conv2d):
            if fault == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            self.model[0].weight.data.fill_(torch.inf)
        return fit(self, train, val, epochs, seed, *rest)

    study = study_of(epochs=1)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", sabotaged)
        study.run()
    with pytest.raises(VitlibError, match=f"Conv2d, n = 8, seed 0: {cause}"):
        study.finish()
    assert len(load_runs()) == 3
    html = "".join(block.html for block in views.accuracy(sources()["Your runs"]))
    assert "1, 1 failed" in html and cause in html
    study.run()
    study.finish()
    assert len(sources()["Your runs"]) == len(load_runs()) == 4


@pytest.mark.parametrize("name", ["record.json", "predictions.npz"])
def test_damaged_run_is_named_set_aside_and_trained_again(tmp_path, capsys, name):
    study, store = study_of(epochs=1, seeds=1), tmp_path / "runs"
    study.run()
    before, path = outcomes(store), next(store.glob(f"*/{name}"))
    path.write_bytes(path.read_bytes()[:100])
    study.run()
    assert f"{path.parent} is damaged" in capsys.readouterr().out
    assert next(store.glob(f".damaged/*/{name}")).stat().st_size == 100
    assert outcomes(store) == before


def test_runs_copied_into_a_subfolder_are_not_trained_again(tmp_path, capsys):
    study_of(epochs=1, seeds=1).run()
    (tmp_path / "runs").rename(tmp_path / "gpu")
    (tmp_path / "runs").mkdir()
    (tmp_path / "gpu").rename(tmp_path / "runs/from-gpu")
    study_of(epochs=1, seeds=1).run()
    assert "0 runs to train, 2 already stored" in capsys.readouterr().out
    record = json.loads(next(tmp_path.glob("runs/from-gpu/*/record.json")).read_text())
    assert str(tmp_path) not in json.dumps(record)
