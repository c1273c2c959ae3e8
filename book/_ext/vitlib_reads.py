"""Which files a chapter read, and whether they are still as they were.

A chapter's kernel runs this file too, so it imports only the standard library.
"""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def stamp(path: str) -> str:
    """It changes when a file is written, or a folder's entries change."""
    try:
        if not Path(path).is_dir():
            stat = Path(path).stat()
            return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        entries = sorted((x.name, x.is_dir() or stamp(x.path)) for x in os.scandir(path))
    except OSError:
        return "absent"
    return hashlib.sha256(ascii(entries).encode()).hexdigest()[:16]


def note_reads(log: str, ignored: Sequence[str]) -> None:
    """From now on, write a line for each file that this process reads and each folder it lists."""
    file, seen = Path(log).open("w", buffering=1), set()  # noqa: SIM115 (it lasts as the process does)
    system = (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev")
    folders = tuple(folder + os.sep for folder in (*system, *ignored))

    def hook(event: str, arguments: Sequence[Any]) -> None:
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        lists = event in ("os.scandir", "os.listdir")
        if lists and "importlib" in sys._getframe(1).f_code.co_filename:
            return  # it looks for a module, which it will then read
        if (reads or lists) and not isinstance(arguments[0], int):
            path = str(Path(os.fsdecode(arguments[0] or ".")).absolute())
            if path.endswith(".pyc"):  # the source beside its folder is what counts
                path = str(Path(path).parents[1] / f"{Path(path).name.partition('.')[0]}.py")
            if path not in seen and not (path + os.sep).startswith(folders):
                seen.add(path)
                file.write(json.dumps([path, stamp(path)]) + "\n")

    sys.addaudithook(hook)


def unchanged(log: Path, now: Callable[[str], str] = stamp) -> bool:
    try:
        return all(
            now(path) == then for path, then in map(json.loads, log.read_text().splitlines())
        )
    except (OSError, ValueError):  # it never ran, or was killed
        return False
