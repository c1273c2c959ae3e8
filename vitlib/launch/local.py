"""Train the missing runs here: in this process, or in one worker per device."""

import errno
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vitlib.errors import VitlibError
from vitlib.files import cache_dir
from vitlib.launch.parcel import pack, unpack
from vitlib.progress import duration, say
from vitlib.runs.job import Job
from vitlib.runs.modes import MODES
from vitlib.runs.store import Store

LONG_PIXELS = 10**9


def unfinished(jobs: Sequence[Job], store: Store) -> list[Job]:
    """Jobs without a whole record. Finished ones lose what a killed process left."""
    todo = []
    for run_id, job in {job.run_id: job for job in jobs}.items():
        store.refile(job)
        if not store.is_done(job):
            todo.append(job)
        elif store.is_littered(run_id):
            with store.claim(run_id) as ours:
                if ours:
                    store.tidy(run_id, finished=True)
    # Seed by seed, so that pairs and a time estimate exist early; a frozen arm's seeds together.
    return sorted(todo, key=lambda job: -1 if job.head_only else job.seed)


def _is_long(jobs: Sequence[Job]) -> bool:
    """By the pixels that pass through a network: about ten minutes of one core, or more."""
    pixels: dict[object, int] = {}
    for job in jobs:
        draw, once = job.draw, job.head_only
        images = len(draw.data) if once else job.epochs * len(draw.split.train)
        key = (job.hashed["weights"], draw.data_id) if once else job.run_id
        pixels[key] = images * draw.image_size**2
    return sum(pixels.values()) >= LONG_PIXELS


def own_first(jobs: Sequence[Job], rank: int, workers: int) -> list[Job]:
    """One process extracts a backbone's features while others wait, so each starts with its own.

    Runs that need no features come next, and the other workers' backbones last.
    """
    cached = [job for job in jobs if MODES[job.arm.mode].cached != "none"]
    backbones = list(dict.fromkeys(job.hashed["weights"] for job in cached))
    own = backbones[rank % max(1, len(backbones)) :: workers]
    place = {job: -1 if job.hashed["weights"] in own else 1 for job in cached}
    return sorted(jobs, key=lambda job: place.get(job, 0))


def attempt(job: Job, store: Store, device: str, since: float, prefix: str = "") -> str | None:
    """Train a job unless it has ended; None if another process holds it.

    A failure from before ``since`` is tried again, since memory may have been added.
    """
    from vitlib.launch.run import train_job

    run_id = job.run_id
    with store.claim(run_id) as ours:
        if not ours:
            return None
        if store.has_ended(job, since):
            return "elsewhere"
        if store.state(run_id) == "damaged":
            say(f"The record in {store.folder(run_id)} is damaged; it is set aside in .damaged.")
            store.set_aside(run_id)
        store.tidy(run_id)
        say(f"{prefix}{job.label}")
        say(f"  {train_job(job, store, device)}")
        return "here"


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise VitlibError(
            f"The disk is full ({error.strerror}). Free some space under VITLIB_RUNS and "
            "VITLIB_CACHE, then repeat the command: it continues from the last checkpoint."
        ) from error


def _time_left(todo: Sequence[Job], seconds: dict[str, float], workers: int) -> str:
    """From the last run of each arm, once every arm has had one."""
    if any(_size_key(job) not in seconds for job in todo):
        return ""
    return f", about {duration(sum(seconds[_size_key(job)] for job in todo) / workers)} left"


def _size_key(job: Job) -> str:
    """Jobs that share it take about as long."""
    return f"{job.speed_key} {job.draw.size} {job.epochs}"


def work(jobs: Sequence[Job], store: Store, device: str, since: float, workers: int = 1) -> None:
    """Take every job that is free, then wait for those that other processes hold."""
    todo, waiting = list(jobs), False
    seconds: dict[str, float] = {}
    with disk_errors():
        while todo:
            for job in list(todo):
                start = time.monotonic()
                place = f"{len(jobs) - len(todo) + 1}/{len(jobs)}"
                prefix = f"[{place}{_time_left(todo, seconds, workers)}] "
                outcome = attempt(job, store, device, since, prefix)
                if outcome:
                    todo.remove(job)
                if outcome == "here" and not job.head_only:
                    seconds[_size_key(job)] = time.monotonic() - start
            if todo:
                if not waiting:
                    say(f"Waiting for {len(todo)} runs that another process is training.")
                waiting = True
                time.sleep(0.5)


@contextmanager
def no_orphan(parent: int | None) -> Iterator[None]:
    """End this process if ``parent`` dies. Checkpoints make that safe at any moment."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.3):
            if os.getppid() != parent:
                os._exit(1)

    if parent:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _worker(
    parent: int, threads: int, parcel: Path, root: Path, since: float, rank: int, *devices: str
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    import torch

    torch.set_num_threads(threads)
    with no_orphan(parent):
        jobs = own_first(unpack(parcel), rank, len(devices))
        work(jobs, Store(root), devices[rank], since, len(devices))


def run_locally(jobs: Sequence[Job], store: Store, devices: Sequence[str]) -> None:
    since = time.time()
    # In a kernel, the parent is papermill, which a signal ends without stopping its kernel.
    with no_orphan(os.getppid() if os.environ.get("JPY_PARENT_PID") == str(os.getppid()) else None):
        if _is_long(jobs):
            from vitlib.launch.estimate import announce

            with disk_errors():
                announce(jobs, store, devices)
        if len(devices) > 1 and len(jobs) > 1:
            _run_workers(jobs, store, devices, since)
        work(jobs, store, devices[0], since)  # also takes over from a worker that died


def _run_workers(jobs: Sequence[Job], store: Store, devices: Sequence[str], since: float) -> None:
    """Each has a pool of its own, so that its death stops no other.

    multiprocessing's pools would run the user's script again in each worker. loky's do not.
    """
    import torch
    from loky import ProcessPoolExecutor

    parcel = cache_dir() / "parcels" / uuid.uuid4().hex
    pools = [ProcessPoolExecutor(1) for _ in devices]
    shared = os.getpid(), max(1, torch.get_num_threads() // len(devices)), parcel, store.root, since
    try:
        with disk_errors():
            pack(jobs, parcel)
        ends = [pool.submit(_worker, *shared, rank, *devices) for rank, pool in enumerate(pools)]
        watch(jobs, store, since, lambda: not all(end.done() for end in ends))
        for device, end in zip(devices, ends, strict=True):
            if end.done() and (error := end.exception()):
                say(f"The worker on {device} ended ({type(error).__name__}). Others take its runs.")
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)
        parcel.unlink(missing_ok=True)


def watch(
    jobs: Sequence[Job], store: Store, since: float, alive: Callable[[], bool], pause: float = 0.5
) -> list[Job]:
    """Report jobs as other processes end them, while any is ``alive``. Returns the rest."""
    todo, start = list(jobs), time.monotonic()
    while todo:
        going = alive()  # asked first, so that a last record is not missed
        before = len(todo)
        todo = [job for job in todo if not store.has_ended(job, since)]
        if len(todo) < before:
            ended = len(jobs) - len(todo)
            left = duration((time.monotonic() - start) / ended * len(todo))
            say(f"{ended} of {len(jobs)} runs have ended, about {left} left")
        if not going or not todo:
            break
        time.sleep(pause)
    return todo
