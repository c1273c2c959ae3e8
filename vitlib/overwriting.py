"""A command replaces only the files that it wrote, and none that it reads."""

import re
from collections.abc import Iterable
from pathlib import Path

from vitlib.errors import VitlibError


def csv_opening(header: str) -> bytes:
    """The pattern of a CSV file whose header begins with the pattern ``header``."""
    return rb"(\xef\xbb\xbf)?" + header.encode()


def require_replaceable(path: Path, opening: bytes, reads: Iterable[Path] = ()) -> None:
    """``opening`` is a pattern for the first bytes of what the command writes, in any release."""
    if not path.exists():
        return
    if not path.is_file():
        raise VitlibError(f"{path} is a folder or a device, where a file is to be written.")
    if any(other.exists() and path.samefile(other) for other in reads):
        raise VitlibError(
            f"This command reads {path}, and would overwrite it. Move it, or write elsewhere."
        )
    with path.open("rb") as file:
        start = file.read(4096)
    if start and not re.match(opening, start, re.DOTALL):
        raise VitlibError(
            f"{path} exists, and this command did not write it. Move it, or write elsewhere."
        )
