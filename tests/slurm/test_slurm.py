import json
import os

import pytest

from helpers import outcomes, papermill_command, run, start, wait_for

pytestmark = pytest.mark.skipif(
    "VITLIB_TEST_SLURM" not in os.environ, reason="needs a Slurm cluster: run tests/slurm/run"
)
SLURM = {"executor": "slurm", "slurm_gpus": 0, "slurm_cpus": 1, "slurm_partition": "test"}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def locally(notebook, settings, tmp_path):
    env = os.environ | {
        "VITLIB_RUNS": str(tmp_path / "local"),
        "VITLIB_CACHE": str(tmp_path / "own"),
    }
    run(*papermill_command(notebook, **settings), env=env, check=True)
    return outcomes(tmp_path / "local")


def test_array_equals_local_and_features_are_extracted_once(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cache"))
    settings = tiny | {"arms": "frozen", "seeds": 2, "epochs": 2}
    monkeypatch.setenv("SBATCH_PARTITION", "nowhere")  # the parameter wins
    result = run(*papermill_command("exp1_kitti", **settings, **SLURM))
    assert result.returncode == 0 and "Submitted 4 runs" in result.stdout, result.stdout
    assert max(path.stat().st_size for path in tmp_path.glob("runs/.slurm/*")) < 20_000
    assert [p.stat().st_size // 16 for p in tmp_path.glob("cache/features-*/*/keys")] == [320, 320]
    assert outcomes(tmp_path / "runs") == locally("exp1_kitti", settings, tmp_path)


def test_requeue_on_the_time_limits_signal_and_reattach(tmp_path):
    settings = {"backgrounds": 64, "seeds": 1, "epochs": 30, "subset": "all"}
    command, store = papermill_command("exp4_backgrounds", **settings, **SLURM), tmp_path / "runs"
    first = start(command, "log")
    wait_for(lambda: first.poll() is not None or "You may stop" in (tmp_path / "log").read_text())
    first.kill()
    first.wait()
    second = start(command, "log")

    run_id, ticket = max(
        json.loads((store / ".slurm/jobs.json").read_text()).items(), key=lambda x: x[1]
    )
    wait_for((store / run_id / "checkpoint.pt").exists)
    run("scancel", "--signal=USR2", ticket, check=True)  # what Slurm sends before the time is up
    assert second.wait(600) == 0
    log = (tmp_path / "log").read_text()
    assert "Reattached" in log and "Submitted" not in log
    assert "resuming after epoch" in (store / f".slurm/{ticket}_0_log.out").read_text()
    assert outcomes(store) == locally("exp4_backgrounds", settings, tmp_path)


def test_unknown_partition_is_named():
    options = SLURM | {"slurm_partition": "nowhere", "backgrounds": 1, "seeds": 1}
    result = run(*papermill_command("exp4_backgrounds", **options))
    assert (
        result.returncode == 1 and "Slurm refused" in result.stdout and "nowhere" in result.stdout
    )
