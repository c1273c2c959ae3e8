"""Serve the run browser's notebook with Voilà, on loopback."""

import os
import shutil
import tempfile
from pathlib import Path

from vitlib.files import runs_dir

_NAME = "browse_runs.ipynb"
# Voilà's page links to icon fonts on a CDN. We use none, and behind a firewall they stall it.
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'self'; style-src 'self' 'unsafe-inline'"}


def serve(folder: Path | None, port: int, open_browser: bool) -> None:
    from voila.app import Voila

    here = Path(__file__).parent
    notebook = here / _NAME if (here / _NAME).exists() else here.parents[1] / "notebooks" / _NAME
    os.environ["VITLIB_RUNS"] = str(runs_dir())
    if folder:
        os.environ["VITLIB_BROWSE"] = str(folder.resolve())
    # Voilà also serves files from the notebook's folder, so it gets an empty one.
    with tempfile.TemporaryDirectory() as empty:
        Voila.launch_instance(
            [
                str(shutil.copy(notebook, empty)),
                "--Voila.ip=127.0.0.1",
                f"--Voila.port={port}",
                f"--Voila.open_browser={open_browser}",
                "--Voila.mathjax_url=",
                f"--Voila.tornado_settings={ {'headers': _HEADERS} }",
            ]
        )
