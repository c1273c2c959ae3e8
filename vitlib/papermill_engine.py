"""Make ``papermill notebooks/<experiment>.ipynb`` work as typed in a terminal.

papermill insists on an output path there, and shows nothing of a notebook's progress. It imports
its engine entry points before it parses its arguments, so this module can supply both, and keep
text from being read as a number. It acts only for the papermill command, on our own notebooks.
"""

import atexit
import json
import logging
import os
import re
import stat
import sys
from contextlib import suppress
from dataclasses import fields
from itertools import islice
from pathlib import Path
from types import TracebackType
from typing import Any

import yaml

from vitlib.files import digest, runs_dir
from vitlib.launch.cells import assignments
from vitlib.progress import STOPPED

_TEXT = ("str", "Optional[str]", "Union[str, None]", "str | None")
_VALUES = dict.fromkeys(("-p", "--parameters", "-r", "--parameters_raw"), 2) | dict.fromkeys(
    (
        *("-f", "--parameters_file", "-y", "--parameters_yaml", "-b", "--parameters_base64"),
        *("-k", "--kernel", "-l", "--language", "--engine", "--cwd", "--log-level"),
        *("--autosave-cell-every", "--stdout-file", "--stderr-file"),
        *("--start-timeout", "--start_timeout", "--execution-timeout"),
    ),
    1,
)


def completed(arguments: list[str], piped: bool = False) -> tuple[list[str], Path | None]:
    """The arguments that papermill should see, and the output, if we supplied it."""
    paths, options, rest = [], [], iter(arguments)
    for argument in rest:
        option = [argument, *islice(rest, count := _VALUES.get(argument, 0))]
        if len(option) <= count or argument in ("-h", "--help", "--help-notebook", "--version"):
            return arguments, None
        if argument == "-" or not argument.startswith("-"):
            paths.append(argument)
        elif argument != "--":
            options.append(option)
    notebook = _ours(Path(paths[0])) if paths else None
    if notebook is None:
        return arguments, None
    output, before = None, ["--engine", "vitlib"]
    if len(paths) == 1:
        # With a pipe for stdin, papermill takes one path for the output. So do we if it is one.
        if piped and notebook["metadata"].get("papermill", {}).get("output_path"):
            return arguments, None
        output = _output(Path(paths[0]), options)
        before.append("--log-output")
        paths.append(str(output))
    kept = _keeping_text(options, _text_parameters(notebook))
    return [*before, *(part for option in kept for part in option), "--", *paths], output


def _ours(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        # Only a regular file: a pipe would be empty when papermill came to read it.
        if path.is_file() and "vitlib" in (notebook := json.loads(path.read_bytes()))["metadata"]:
            return notebook
    return None


def _output(notebook: Path, options: list[list[str]]) -> Path:
    settings = (part for option in options if len(option) == 3 for part in option[1:])
    name = re.sub(r"[^\w.,-]+", "_", "-".join([notebook.stem, *settings]))
    if len(name) > 100:
        name = f"{name[:80]}-{digest(name)}"
    return runs_dir() / "notebooks" / f"{name}.ipynb"


def _text_parameters(notebook: dict[str, Any]) -> set[str]:
    from vitlib.runs.settings import Settings  # which a notebook need not declare

    names = {field.name for field in fields(Settings) if field.type in (str, str | None)}
    cells = (x for x in notebook.get("cells", ()) if "parameters" in x["metadata"].get("tags", ()))
    found = assignments("".join(cell["source"]) for cell in cells)
    return names | {each.name for each in found if each.annotation in _TEXT}


def _keeping_text(options: list[list[str]], text: set[str]) -> list[list[str]]:
    """papermill reads the account 0123 as 123, and from YAML as 83. Its -r reads no number."""
    files = [Path(o[1]) for o in options if o[0] in ("-f", "--parameters_file")]
    sources = [file.read_bytes() for file in files if file.is_file()]
    sources += [o[1].encode() for o in options if o[0] in ("-y", "--parameters_yaml")]
    read: dict[str, Any] = {}
    typed: dict[str, str] = {}
    for source in sources:
        with suppress(yaml.YAMLError, TypeError, ValueError):  # papermill will report it
            typed |= yaml.load(source, yaml.BaseLoader)
            read |= yaml.safe_load(source)
    given = {option[1] for option in options if len(option) == 3}
    raw = [
        ["-r", n, typed[n]] for n in sorted(text - given) if isinstance(read.get(n), int | float)
    ]
    return raw + [
        ["-r", *o[1:]] if len(o) == 3 and o[1] in text and o[2] != "None" else o for o in options
    ]


def _worth_showing(record: logging.LogRecord) -> bool:
    """Printed lines only: not each cell's start and end, nor the text form of each figure."""
    message = record.getMessage()
    noise = (
        "Executing ",
        "Ending Cell",
        "Input Notebook",
        "Output Notebook",
        "Black is",
        "Passed unknown parameter",  # the notebook refuses those that it does not know
        "[vitlib",
    )
    record.msg, record.args = message.rstrip(), ()
    return bool(record.msg) and not message.startswith(noise)


def _brief(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if getattr(error, "ename", None) == "VitlibError":
        print(f"Error: {error.evalue}", file=sys.stderr)  # type: ignore[attr-defined]
    elif issubclass(kind, KeyboardInterrupt):
        _stopped()
    else:
        sys.__excepthook__(kind, error, trace)


def _stopped() -> None:
    atexit.unregister(_name_output)
    print(STOPPED, file=sys.stderr)


def _name_output(output: Path) -> None:
    if output.exists():
        print(f"Executed notebook: {output}")


def _complete_command() -> None:
    program = Path(sys.orig_argv[2] if sys.argv[0] == "-m" else sys.argv[0]).stem
    if program not in ("papermill", "papermill-script"):  # the second is conda's on Windows
        return
    sys.argv[1:], output = completed(sys.argv[1:], piped=stat.S_ISFIFO(os.fstat(0).st_mode))
    if output is None:
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        print(f"Cannot write to {output.parent} ({error}). Set VITLIB_RUNS.", file=sys.stderr)
        raise SystemExit(1) from None
    logging.getLogger("papermill").addFilter(_worth_showing)
    sys.excepthook = _brief
    atexit.register(_name_output, output)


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
            # Stopped within a cell, the kernel would log that it cannot reply.
            options["extra_arguments"] = ["--IPKernelApp.log_level=CRITICAL"]
            try:
                return super().execute_managed_notebook(*arguments, **options)
            except KeyboardInterrupt:
                _stopped()
                raise SystemExit(130) from None

    _complete_command()
    return Engine
