"""Make ``papermill notebooks/<experiment>.ipynb`` work as typed in a terminal.

papermill insists on an output path there, and shows nothing of a notebook's progress. It imports
its engine entry points before it parses its arguments, so this module can supply both. It acts
only for the papermill command, on this project's notebooks, when no output was named.
"""

import atexit
import json
import logging
import os
import re
import stat
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

from vitlib.files import digest, runs_dir

_VALUES = dict.fromkeys(("-p", "--parameters", "-r", "--parameters_raw"), 2) | dict.fromkeys(
    (
        *("-f", "--parameters_file", "-y", "--parameters_yaml", "-b", "--parameters_base64"),
        *("-k", "--kernel", "-l", "--language", "--engine", "--cwd", "--log-level"),
        *("--autosave-cell-every", "--stdout-file", "--stderr-file"),
        *("--start-timeout", "--start_timeout", "--execution-timeout"),
    ),
    1,
)


def output_path(arguments: list[str]) -> Path | None:
    """Where the executed notebook should go; None to leave the command alone."""
    paths, settings, rest = [], [], iter(arguments)
    for argument in rest:
        if argument in ("-h", "--help", "--help-notebook", "--version", "--"):
            return None
        values = [next(rest, None) for _ in range(_VALUES.get(argument, 0))]
        if None in values:
            return None
        if len(values) == 2:
            settings += values
        elif argument == "-" or not argument.startswith("-"):
            paths.append(Path(argument))
    if len(paths) != 1 or not _is_ours(paths[0]):
        return None
    name = re.sub(r"[^\w.,-]+", "_", "-".join([paths[0].stem, *map(str, settings)]))
    if len(name) > 100:
        name = f"{name[:80]}-{digest(name)}"
    return runs_dir() / "notebooks" / f"{name}.ipynb"


def _is_ours(notebook: Path) -> bool:
    try:
        return "vitlib" in json.loads(notebook.read_bytes())["metadata"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _worth_showing(record: logging.LogRecord) -> bool:
    """Printed lines only: not each cell's start and end, nor the text form of each figure."""
    message = record.getMessage()
    noise = (
        "Executing ",
        "Ending Cell",
        "Input Notebook",
        "Output Notebook",
        "Black is",
        "[vitlib",
    )
    record.msg, record.args = message.rstrip(), ()
    return bool(record.msg) and not message.startswith(noise)


def _brief(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if getattr(error, "ename", None) == "VitlibError":
        print(f"Error: {error.evalue}", file=sys.stderr)  # type: ignore[attr-defined]
    else:
        sys.__excepthook__(kind, error, trace)


def _complete_command() -> None:
    program = Path(sys.orig_argv[2] if sys.argv[0] == "-m" else sys.argv[0]).stem
    # From a pipe, papermill reads the notebook itself, and its one path means the output.
    if program != "papermill" or stat.S_ISFIFO(os.fstat(0).st_mode):
        return
    if (output := output_path(sys.argv[1:])) is None:
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        print(f"Cannot write to {output.parent} ({error}). Set VITLIB_RUNS.", file=sys.stderr)
        raise SystemExit(1) from None
    sys.argv[1:] = ["--log-output", "--engine", "vitlib", *sys.argv[1:], str(output)]
    logging.getLogger("papermill").addFilter(_worth_showing)
    sys.excepthook = _brief
    atexit.register(lambda: output.exists() and print(f"Executed notebook: {output}"))


def __getattr__(name: str) -> Any:
    """The entry point's target, made once papermill has defined its own engine."""
    if name != "Engine":
        raise AttributeError(name)
    from papermill.engines import NBClientEngine

    class Engine(NBClientEngine):
        @classmethod
        def execute_managed_notebook(cls, *arguments: Any, **options: Any) -> Any:
            """Encrypt the kernel's channel where Jupyter can, since it warns otherwise."""
            import zmq
            from jupyter_client import KernelManager
            from traitlets.config import Config

            if hasattr(KernelManager, "transport_encryption") and zmq.has("curve"):
                options["config"] = Config(KernelManager={"transport_encryption": "auto"})
            return super().execute_managed_notebook(*arguments, **options)

    _complete_command()
    return Engine
