"""What the command says when it is stopped, or the machine is at fault."""

import errno
import sys

import pytest

from vitlib import cli
from vitlib.files import cache_dir


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError, "Out of memory.*--image-size"),
        (lambda: RuntimeError("DefaultCPUAllocator: can't allocate memory"), "--image-size"),
        (lambda: OSError(errno.EROFS, "Read-only", str(cache_dir() / "x")), "VITLIB_CACHE"),
        (TimeoutError, "Error: TimeoutError"),
    ],
)
def test_an_error_always_names_a_cause(error, words, monkeypatch):
    def fail():
        raise error()

    monkeypatch.setattr(cli, "app", fail)
    with pytest.raises(SystemExit, match=words):
        cli.main()


def test_ctrl_c_in_a_command_prints_one_line(monkeypatch, capsys):
    def interrupted():
        raise KeyboardInterrupt

    app = cli.typer.Typer()
    for name in ("compare", "runs"):
        app.command(name)(interrupted)
    monkeypatch.setattr(cli, "app", app)
    for name in ("compare", "runs"):
        monkeypatch.setattr(sys, "argv", ["vitlib", name])
        with pytest.raises(SystemExit, match="130"):
            cli.main()
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Stopped. Repeat the command, and the work will resume.", "Stopped."]
