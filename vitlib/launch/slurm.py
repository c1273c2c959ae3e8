"""Send the missing runs to Slurm as a job array, through submitit."""

import getpass
import json
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import submitit

from vitlib.data.cache import chunks
from vitlib.errors import VitlibError, listing
from vitlib.files import locked, write_text
from vitlib.launch.local import disk_errors, watch, work
from vitlib.launch.parcel import pack, unpack
from vitlib.progress import say
from vitlib.runs.job import Job
from vitlib.runs.settings import Settings
from vitlib.runs.store import Store

_LOGS, _LEDGER = ".slurm", "jobs.json"
_MOST_PER_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
# A variable SBATCH_X overrides the script. These would undo what every job relies on or is given.
_OURS = (
    *("ARRAY_INX", "ERROR", "EXPORT", "JOB_NAME", "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "REQUEUE"),
    *("SIGNAL", "WAIT", "TIMELIMIT", "CPUS_PER_GPU"),
    *("GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GRES"),
)


def _for_submitit(settings: Settings) -> dict[str, Any]:
    card = f"gpu:{settings.slurm_gpu_type}" if settings.slurm_gpu_type else "gpu"
    wanted = {
        "job_name": "vitlib",
        "partition": settings.slurm_partition,
        "account": settings.slurm_account,
        "qos": settings.slurm_qos,
        "constraint": settings.slurm_constraint,
        "gres": settings.slurm_gpus and f"{card}:{settings.slurm_gpus}",
        "cpus_per_task": settings.slurm_cpus,
        "mem": settings.slurm_memory_gb and f"{settings.slurm_memory_gb}G",
        "time": settings.slurm_minutes,
        "signal_delay_s": min(90, 10 * settings.slurm_minutes),
        "array_parallelism": settings.slurm_array_limit,
        "setup": settings.slurm_setup and [settings.slurm_setup],
        "additional_parameters": {"requeue": True},
    }
    return {key: value for key, value in wanted.items() if value}


class _Task(submitit.helpers.Checkpointable):
    """On time-out or pre-emption submitit requeues the same call, which finds its checkpoint."""

    def __call__(self, parcel: Path, index: int, root: Path, device: str, since: float) -> None:
        from vitlib.training.device import choose_devices

        work([unpack(parcel)[index]], Store(root), choose_devices(device)[0], since)


def check_slurm() -> None:
    if not all(shutil.which(program) for program in ("sbatch", "squeue")):
        raise VitlibError(
            "executor=slurm needs sbatch and squeue, which are not on PATH. Run it on a cluster's "
            "login node, or use executor=local."
        )


def _queued() -> set[str] | None:
    """Our jobs that wait or run; None if Slurm does not answer. sacct may not be set up."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    if clusters := os.environ.get("SBATCH_CLUSTERS"):
        command.append(f"--clusters={clusters}")
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    reply = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    return set(reply.stdout.split()) if reply.returncode == 0 else None


def run_on_slurm(jobs: Sequence[Job], store: Store, settings: Settings) -> None:
    since, logs, device = time.time(), store.root / _LOGS, settings.device
    logs.mkdir(parents=True, exist_ok=True)
    if settings.slurm_gpus and device == "auto":  # a node whose GPU is unusable must say so
        device = "cuda"
    with locked(logs / "lock"):
        tickets = _submit(jobs, store, device, settings, since)
    say(f"Logs are in {logs}. You may stop this command: repeating it reattaches.")
    ours = {tickets[job.run_id] for job in jobs}

    def alive() -> bool:
        queued = _queued()
        return queued is None or bool(queued & ours)

    if lost := watch(jobs, store, since, alive, pause=5):
        lines = [_lost(job, store, logs / f"{tickets[job.run_id]}_0_log.err") for job in lost]
        say(f"These jobs left Slurm without a result; see their logs:{listing(lines)}")
    with locked(logs / "lock"), suppress(VitlibError):
        _still_queued(jobs, store, since)


def _still_queued(jobs: Sequence[Job], store: Store, since: float) -> dict[str, str]:
    """The Slurm job id of each run in the queue. Once all of them have ended, the parcels go."""
    logs = store.root / _LOGS
    queued, ledger = _queued(), logs / _LEDGER
    if queued is None:
        raise VitlibError("Slurm does not answer `squeue`. Try again when it does.")
    earlier = json.loads(ledger.read_text()) if ledger.exists() else {}
    tickets = {run_id: ticket for run_id, ticket in earlier.items() if ticket in queued}
    owed = {job.run_id for job in jobs if not store.is_done(job)}  # if only a further test
    done = {run_id for run_id in tickets if store.state(run_id) == "done"} - owed
    if all(run_id in done or store.failed_since(run_id, since) for run_id in tickets):
        for parcel in logs.glob("*.parcel"):
            parcel.unlink()
    return tickets


def _lost(job: Job, store: Store, log: Path) -> str:
    """A line on a job that left no record, with its last error."""
    text = log.read_text(errors="replace") if log.exists() else ""
    # Slurm kills a job that exceeds its memory, and the job cannot say so itself.
    if re.search("oom.kill|exceeded job memory limit", text, re.IGNORECASE):
        store.fail(job.header, "out of memory: Slurm killed the job; raise slurm_memory_gb")
    return ": ".join([job.label, str(log), *re.findall(r"(?m)^[\w.]+Error: (.*)", text)[-1:]])


@contextmanager
def _environment(settings: Settings) -> Iterator[None]:
    """The user's SBATCH_ defaults, less those that a parameter overrides.

    A notebook that itself runs in a job must not hand that job's SLURM_ settings down.
    """
    given = [key.upper() for key in _for_submitit(settings)]
    memory = ["MEM_PER_CPU", "MEM_PER_GPU", "MEM_PER_NODE"] if settings.slurm_memory_gb else []
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS"))
        and name.removeprefix("SBATCH_") not in (*_OURS, *given, *memory)
    }
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield


def _submit(
    jobs: Sequence[Job], store: Store, device: str, settings: Settings, since: float
) -> dict[str, str]:
    """Each run's Slurm job id. Runs that are still queued from an earlier command keep theirs."""
    logs = store.root / _LOGS
    tickets = _still_queued(jobs, store, since)
    new = [job for job in jobs if job.run_id not in tickets]
    if len(new) < len(jobs):
        say(f"Reattached to {len(jobs) - len(new)} runs in Slurm's queue.")
    executor = submitit.SlurmExecutor(logs, max_num_timeout=100)
    executor.update_parameters(**_for_submitit(settings))
    for batch in chunks(new, _MOST_PER_ARRAY):
        parcel = logs / f"{uuid.uuid4().hex}.parcel"
        with disk_errors():
            pack(batch, parcel)
        try:
            with _environment(settings), executor.batch():
                sent = [
                    executor.submit(_Task(), parcel, index, store.root, device, since)
                    for index in range(len(batch))
                ]
        except submitit.core.utils.FailedJobError as error:
            parcel.unlink()
            raise VitlibError(
                f"Slurm refused the jobs; check the slurm_ options. {error}"
            ) from None
        tickets |= {job.run_id: ticket.job_id for job, ticket in zip(batch, sent, strict=True)}
        write_text(logs / _LEDGER, json.dumps(tickets))
        say(f"Submitted {len(batch)} runs as Slurm job {sent[0].job_id.partition('_')[0]}.")
    return tickets
