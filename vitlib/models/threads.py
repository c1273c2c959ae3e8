"""Share calls that release the GIL among as many threads as torch uses."""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import starmap
from typing import Any

import torch

_HOME = os.getpid()  # in a fork, OpenMP would wait for threads that it no longer has


@cache
def _openmp() -> Any:
    """The entry to torch's own OpenMP threads, where its runtime has this one."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "vitlib-attention")


def share(function: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
    """Call ``function`` with each of ``calls``.

    After each operation torch's threads spin for milliseconds, and would keep other threads off
    the cores. So they get the work themselves, wherever they can be reached.
    """
    threads, done = torch.get_num_threads(), list[None]()
    # No Python code runs in `work`, so Ctrl-C waits for its end: a C callback would swallow it.
    work = partial(done.extend, starmap(function, calls))
    if threads == 1 or len(calls) == 1:
        work()
    elif _openmp() and os.getpid() == _HOME:
        _openmp()(ctypes.CFUNCTYPE(None)(work), None, threads, 0)
    else:
        for helper in [_pool(threads, os.getpid()).submit(work) for _ in range(threads)]:
            helper.result()
    if len(done) < len(calls):
        raise RuntimeError("The attention kernel failed in a thread; its error is printed above.")
