"""Hand jobs to other processes by one file, which holds each data set once and is mapped."""

import mmap
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

import cloudpickle

from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.runs.job import Job

_ALIGNMENT = 64


def pack(jobs: Sequence[Job], path: Path) -> None:
    """Functions that a notebook defines travel by value, and arrays follow the pickle, raw."""
    arrays: list[pickle.PickleBuffer] = []
    try:
        content = cloudpickle.dumps(list(jobs), protocol=5, buffer_callback=arrays.append)
    except (pickle.PicklingError, TypeError) as error:
        raise VitlibError(
            f"The runs cannot be sent to other processes: {error}. Let your network's function "
            "use no open file, lock or connection, or train on one local device."
        ) from error
    with atomic(path) as file:
        pickle.dump((sys.path, content, [array.raw().nbytes for array in arrays]), file)
        for array in arrays:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(array.raw())


def unpack(path: Path) -> list[Job]:
    """Only the pages of an array that are read come into memory, and processes share them."""
    with path.open("rb") as file:
        folders, content, sizes = pickle.load(file)
        end, whole = file.tell(), memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    sys.path += [folder for folder in folders if folder not in sys.path]  # the user's own modules
    arrays = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        arrays.append(whole[start:end])
    return pickle.loads(content, buffers=arrays)
