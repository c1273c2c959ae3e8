"""Where a command's table goes."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from vitlib.files import write_text
from vitlib.overwriting import csv_opening, require_replaceable


def csv_writer(path: Path, header: str, reads: Iterable[Path] = ()) -> Callable[[str], object]:
    """Refuses, before any work is done, a file whose header does not begin like ``header``."""
    if str(path) == "-":
        return lambda text: sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    require_replaceable(path, csv_opening(header), reads)

    def write(text: str) -> None:
        write_text(path, text, "utf-8-sig")  # Excel needs the mark to read UTF-8
        print(f"Wrote {path}", file=sys.stderr)

    return write
