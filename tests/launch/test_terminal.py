"""Pipes, Ctrl-C, and values that look like numbers."""

import json
import os
import signal
import subprocess
import sys

import nbformat
import pytest

from helpers import BIN, start, wait_for
from vitlib import papermill_engine
from vitlib.papermill_engine import completed

PARAMETERS = """from typing import Optional, Union
folder: Optional[str] = None
account: str = ""
seeds: Optional[int] = None
subset: Union[int, str, None] = None
"""


def notebook(path, code="", **metadata):
    cells = [nbformat.v4.new_code_cell(source) for source in (PARAMETERS, code)]
    cells[0].metadata.tags = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    metadata = {"vitlib": {}, "kernelspec": kernel} | metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
    return str(path)


@pytest.mark.slow
def test_an_empty_pipe_runs_the_notebook_and_leaves_it_as_it_was(tmp_path):
    source = tmp_path / "a.ipynb"
    command = [BIN / "papermill", notebook(source, "print([folder, account, seeds])")]
    command += ["-p", "folder", "2024_01", "-y", "account: 0123", "-p", "seeds", "05"]
    before = source.read_bytes()
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "['2024_01', '0123', 5]\n")
    assert source.read_bytes() == before and "Executed notebook:" in done.stdout


@pytest.mark.parametrize(
    ("program", "ours"),
    [
        ("bin/papermill", True),
        ("papermill.exe", True),
        ("papermill-script.py", True),
        ("x.py", False),
    ],
)
def test_each_launcher_of_papermill_is_known(program, ours, monkeypatch):
    monkeypatch.setattr(sys, "argv", [program, notebook("a.ipynb"), "out.ipynb"])
    papermill_engine._complete_command()
    assert ("--engine" in sys.argv) == ours


def test_output_is_supplied_only_where_none_was_named(tmp_path):
    ours, foreign = notebook("a.ipynb"), tmp_path / "theirs.ipynb"
    foreign.write_text(json.dumps({"metadata": {}}))
    _, output = completed(["-k", "python3", ours, "-p", "vit", "../a b"])
    assert output == tmp_path / "runs/notebooks/a-vit-.._a_b.ipynb"
    assert completed(["--", ours], piped=True)[1] is not None
    for named in ("out.ipynb", "-"):
        assert completed([ours, named]) == (["--engine", "vitlib", "--", ours, named], None)
    # `cat a.ipynb | papermill out.ipynb`, for the second time
    earlier = notebook("out.ipynb", papermill={"output_path": "out.ipynb"})
    for arguments in ([earlier], [str(foreign)], ["--help-notebook", ours], [ours, "-p", "seeds"]):
        assert completed(arguments, piped=True) == (arguments, None)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("-p folder 1e3 --parameters account True", {"folder": "1e3", "account": "True"}),
        ("-p folder None -p seeds 3 -p subset 20", {"folder": None, "seeds": 3, "subset": 20}),
        ("-f a.yml", {"account": "0123", "folder": None, "seeds": 2}),
        ("-p account 007 -f a.yml", {"account": "007", "folder": None, "seeds": 2}),
        ("-y {account:\tx} -f a.yml", {"account": "x", "folder": None, "seeds": 2}),
    ],
)
def test_text_stays_text(typed, wanted, tmp_path, monkeypatch):
    from papermill import cli as theirs

    (tmp_path / "a.yml").write_text("account: 0123\nfolder:\nseeds: 2\n")
    seen = {}
    monkeypatch.setattr(theirs, "execute_notebook", lambda **given: seen.update(given))
    words = [word.replace("\t", " ") for word in typed.split(" ")]
    theirs.papermill(
        completed([notebook("a.ipynb"), "out.ipynb", *words])[0], standalone_mode=False
    )
    assert seen["parameters"] == wanted


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_in_papermill_prints_one_line(tmp_path):
    code = "import time\nprint('begun', flush=True)\ntime.sleep(200)"
    log = tmp_path / "log"
    process = start(
        [BIN / "papermill", notebook("a.ipynb", code)],
        log,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: process.poll() is not None or "begun" in log.read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
    assert log.read_text() == "begun\nStopped. Repeat the command, and the work will resume.\n"
