"""Send the missing runs to Slurm as a job array, through submitit."""

import getpass
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import submitit
from filelock import FileLock

from vitlib.errors import VitlibError, listing
from vitlib.files import write_text
from vitlib.launch.local import watch, work
from vitlib.progress import say
from vitlib.runs.spec import Job
from vitlib.runs.store import Store

_MOST_PER_ARRAY = 1000  # Slurm's default MaxArraySize is 1001


@dataclass(frozen=True)
class Resources:
    partition: str | None = None
    account: str | None = None
    gpus: int = 1  # per run
    cpus: int = 4
    minutes: int = 240
    memory_gb: int | None = None
    qos: str | None = None
    constraint: str | None = None
    gpu_type: str | None = None
    array_limit: int | None = None  # the most runs at once
    setup: str | None = None  # shell lines that each job runs first


class _Task(submitit.helpers.Checkpointable):
    """On time-out or pre-emption submitit requeues the same call, which finds its checkpoint."""

    def __call__(self, job: Job, root: Path, device: str, since: float) -> None:
        from vitlib.training.device import choose_devices

        work([job], Store(root), choose_devices(device)[0], since)


def check_slurm() -> None:
    if not all(shutil.which(program) for program in ("sbatch", "squeue")):
        raise VitlibError(
            "executor=slurm needs sbatch and squeue, which are not on PATH. Run it on a cluster's "
            "login node, or use executor=local."
        )


def _queued() -> set[str] | None:
    """Our jobs that wait or run; None if Slurm does not answer. sacct may not be set up."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    reply = subprocess.run(command, capture_output=True, text=True)
    return set(reply.stdout.split()) if reply.returncode == 0 else None


def run_on_slurm(jobs: Sequence[Job], store: Store, device: str, resources: Resources) -> None:
    since, logs = time.time(), store.root / ".slurm"
    logs.mkdir(parents=True, exist_ok=True)
    with FileLock(logs / "lock"):
        tickets = _submit(jobs, store, device, resources, since)
    say(f"Logs are in {logs}. You may stop this command: repeating it reattaches.")
    ours = {tickets[job.spec.run_id] for job in jobs}

    def alive() -> bool:
        queued = _queued()
        return queued is None or bool(queued & ours)

    if lost := watch(jobs, store, since, alive, pause=5):
        lines = (f"{job.label}: {logs / tickets[job.spec.run_id]}_0_log.err" for job in lost)
        say(f"These jobs left Slurm without a result; see their logs:{listing(lines)}")
        for job in lost:
            _record_memory_kill(job, store, logs / f"{tickets[job.spec.run_id]}_0_log.err")


def _record_memory_kill(job: Job, store: Store, log: Path) -> None:
    """Slurm kills a job that exceeds its memory, and the job cannot say so itself."""
    text = log.read_text(errors="replace").lower() if log.exists() else ""
    if any(sign in text for sign in ("oom_kill", "oom-kill", "exceeded job memory limit")):
        store.fail(job.header, "out of memory: Slurm killed the job; raise slurm_memory_gb")


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A notebook that itself runs in a job must not hand that job's settings down."""
    kept = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield


def _submit(
    jobs: Sequence[Job], store: Store, device: str, resources: Resources, since: float
) -> dict[str, str]:
    """Each run's Slurm job id. Runs that are still queued from an earlier command keep theirs."""
    ledger = store.root / ".slurm" / "jobs.json"
    queued = _queued()
    if queued is None:
        raise VitlibError("Slurm does not answer `squeue`. Try again when it does.")
    earlier = json.loads(ledger.read_text()) if ledger.exists() else {}
    tickets = {run_id: ticket for run_id, ticket in earlier.items() if ticket in queued}
    new = [job for job in jobs if job.spec.run_id not in tickets]
    if len(new) < len(jobs):
        say(f"Reattached to {len(jobs) - len(new)} runs in Slurm's queue.")
    executor = submitit.SlurmExecutor(ledger.parent, max_num_timeout=100)
    card = f"gpu:{resources.gpu_type}" if resources.gpu_type else "gpu"
    wanted = {
        "partition": resources.partition,
        "account": resources.account,
        "qos": resources.qos,
        "constraint": resources.constraint,
        "gres": f"{card}:{resources.gpus}" if resources.gpus else None,
        "array_parallelism": resources.array_limit,
        "setup": resources.setup and [resources.setup],
        "mem": f"{resources.memory_gb}G" if resources.memory_gb else None,
    }
    executor.update_parameters(
        job_name="vitlib",
        time=resources.minutes,
        cpus_per_task=resources.cpus,
        signal_delay_s=min(90, 10 * resources.minutes),
        additional_parameters={"requeue": True},
        **{key: value for key, value in wanted.items() if value},
    )
    for start in range(0, len(new), _MOST_PER_ARRAY):
        batch = new[start : start + _MOST_PER_ARRAY]
        try:
            with _outside_any_job(), executor.batch():
                sent = [executor.submit(_Task(), job, store.root, device, since) for job in batch]
        except submitit.core.utils.FailedJobError as error:
            raise VitlibError(
                f"Slurm refused the jobs; check the slurm_ options. {error}"
            ) from None
        tickets |= {job.spec.run_id: ticket.job_id for job, ticket in zip(batch, sent, strict=True)}
        write_text(ledger, json.dumps(tickets))
        say(f"Submitted {len(batch)} runs as Slurm job {sent[0].job_id.partition('_')[0]}.")
    return tickets
