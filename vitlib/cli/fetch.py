"""`vitlib fetch`."""

from typing import Annotated

import typer

from vitlib.errors import VitlibError, check_choice
from vitlib.files import data_dir


def fetch(
    name: Annotated[
        str, typer.Argument(help="A data set, such as kitti, cifar10, mnist or aerial.")
    ],
    mirror: Annotated[str | None, typer.Option(help="Another address with the same files.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Download even if a copy is there.")
    ] = False,
) -> None:
    """Download a data set into VITLIB_DATA, and verify it."""
    from dataclasses import replace

    from vitlib.data.catalog import SOURCES, built_in
    from vitlib.data.source import Snapshot
    from vitlib.inputs import fetch as remote

    check_choice("data set", name, SOURCES)
    if mirror and not mirror.startswith(("http://", "https://")):
        raise VitlibError(f"--mirror must begin with http:// or https://, not {mirror!r}.")
    download = SOURCES[name].download
    source = replace(download, url=mirror or download.url)
    print(remote.describe(source), flush=True)
    folder = data_dir() / name
    pinned = source.sha256 if isinstance(source, Snapshot) else ""
    if not force and (remote.checksum(folder) == pinned if pinned else remote.intact_copy(name)):
        print(f"An intact copy is already under {data_dir()}; --force downloads it anyway.")
        return
    if isinstance(source, Snapshot):
        remote.fetch_snapshot(source, folder)
    else:
        remote.fetch(source, folder)
    print(f"{len(built_in(name, data='real')):,} images are ready in {folder}")
