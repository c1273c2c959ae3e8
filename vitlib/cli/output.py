"""Where a command's table goes."""

import sys
from pathlib import Path

from vitlib.files import write_text


def write_csv(path: Path, text: str) -> None:
    if str(path) == "-":
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        write_text(path, text, "utf-8-sig")  # Excel needs the mark to read UTF-8
        print(f"Wrote {path}", file=sys.stderr)
