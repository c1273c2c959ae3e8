"""Download data sets from their publishers. Nothing else in vitlib downloads data."""

import hashlib
import io
import shutil
import tarfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from tqdm import tqdm

from vitlib.data.catalog import SOURCES, built_in
from vitlib.data.source import Download, Remote, Snapshot
from vitlib.errors import VitlibError
from vitlib.files import locked
from vitlib.progress import say

_KEPT = (".jpg", ".png", ".csv")  # of a repository; none of its code


def describe(source: Download | Snapshot) -> str:
    if isinstance(source, Snapshot):
        return f"{source.terms}\nDownload: {source.url}/{source.repository} at {source.commit}"
    total = sum(remote.size for remote in source.files)
    size = f"{total / 1e9:.1f} GB" if total > 1e9 else f"{total / 1e6:.0f} MB"
    return f"{source.terms}\nDownload: {size}, from {source.url}"


def fetch(source: Download, folder: Path) -> None:
    """Fill ``folder``. An interrupted download continues, and a file appears only when whole.

    A file that is already there is replaced only by a verified one, and is then kept beside it.
    """
    staging = folder.with_name(f".{folder.name}.download")
    with locked(staging / "lock"):
        wanted = [remote for remote in source.files if not _matches(folder / remote.name, remote)]
        room = sum(r.size - _size(staging / r.name) + r.size // 2 * bool(r.unpack) for r in wanted)
        if shutil.disk_usage(staging).free < room:
            raise VitlibError(
                f"{folder.parent} needs {room / 1e9:.1f} GB free. Make room, or set VITLIB_DATA."
            )
        for remote in wanted:
            _download(f"{source.url.rstrip('/')}/{remote.name}", staging / remote.name, remote)
        ready = []
        for remote in source.files:
            origin = (staging if remote in wanted else folder) / remote.name
            if remote.unpack:
                _unpack(origin, remote.unpack, staging / "unpacked")
                ready.append((staging / "unpacked" / remote.unpack, folder / remote.unpack))
            elif remote in wanted:
                ready.append((origin, folder / remote.name))
        for origin, target in ready:
            _install(origin, target)
    shutil.rmtree(staging, ignore_errors=True)


def fetch_snapshot(source: Snapshot, folder: Path) -> None:
    """GitHub does not promise an archive's bytes, so the files are verified once unpacked."""
    url = f"{source.url.rstrip('/')}/{source.repository}/archive/{source.commit}.tar.gz"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".download", f".{folder.name}", folder.parent) as staging:
        try:
            with (
                urllib.request.urlopen(url, timeout=60) as reply,
                tarfile.open(fileobj=reply, mode="r|gz") as archive,
            ):
                for member in tqdm(archive, unit=" files"):
                    path = PurePosixPath("files", *PurePosixPath(member.name).parts[1:])
                    wanted = path.suffix in _KEPT and path.is_relative_to(f"files/{source.folder}")
                    # Python 3.11.2 has no filters for extraction, so only contents are taken.
                    if (
                        wanted
                        and member.isfile()
                        and ".." not in path.parts
                        and "\\" not in str(path)
                    ):
                        (target := Path(staging, path)).parent.mkdir(parents=True, exist_ok=True)
                        with target.open("wb") as file:
                            shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
        except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
            raise VitlibError(f"Cannot download {url}: {error}. Try again.") from error
        if checksum(files := Path(staging, "files", source.folder)) != source.sha256:
            raise VitlibError(f"{url} does not match its checksum, and was discarded. Try again.")
        _install(files, folder)


def checksum(folder: Path) -> str:
    names = (p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.suffix in _KEPT)
    whole = hashlib.sha256()
    for name in sorted(names):
        whole.update(name.encode() + hashlib.sha256((folder / name).read_bytes()).digest())
    return whole.hexdigest()


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _matches(path: Path, remote: Remote) -> bool:
    if _size(path) != remote.size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256


def _download(url: str, path: Path, remote: Remote) -> None:
    """By range requests, which pooch lacks: KITTI's 12 GB should never start again from nothing."""
    if (have := _size(path)) < remote.size:
        request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                have = have if reply.status == 206 else 0
                bar = tqdm(
                    desc=remote.name, total=remote.size, initial=have, unit="B", unit_scale=True
                )
                with bar, path.open("ab" if have else "wb") as file:
                    while bar.n <= remote.size and (piece := reply.read1(1 << 20)):
                        bar.update(file.write(piece))
                cut_short = bool(reply.length) and bar.n < remote.size
        except (OSError, HTTPException) as error:
            raise VitlibError(
                f"Cannot download {url}: {error}. Repeat the command to go on."
            ) from error
        if cut_short:
            raise VitlibError(f"The download of {url} broke off. Repeat the command to go on.")
    if not _matches(path, remote):
        path.unlink()
        raise VitlibError(f"{url} does not match its checksum, and was discarded. Try again.")


def _unpack(archive: Path, member: str, into: Path) -> None:
    say(f"Unpacking {archive.name}")
    with zipfile.ZipFile(archive) as file:
        file.extractall(into, [name for name in file.namelist() if name.startswith(f"{member}/")])
    if not (into / member).is_dir():
        raise VitlibError(f"{archive} holds no {member}. Unpack it by hand; see docs/data.md.")


def _install(origin: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        names = (target.with_name(f"{target.name}.old{number or ''}") for number in range(1000))
        say(f"The earlier copy is now {target.rename(next(n for n in names if not n.exists()))}")
    origin.rename(target)


def intact_copy(name: str) -> bool:
    """Whether a whole, lossless copy is present, with its groups, and every image decodes."""
    try:
        data = built_in(name, data="real")
        if data.caveat or (SOURCES[name].groups_from and data.groups is None):
            return False
        data.pixels(224)
    except VitlibError:
        return False
    return True
