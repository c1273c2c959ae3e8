"""Download data sets from their publishers. Nothing else in vitlib downloads data."""

import hashlib
import shutil
import urllib.request
import zipfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from vitlib.data.smallnorb import PARTS
from vitlib.errors import VitlibError
from vitlib.progress import say


@dataclass(frozen=True)
class Remote:
    name: str
    size: int
    sha256: str
    unpack: str = ""  # of a zip file, the one folder to keep


@dataclass(frozen=True)
class Source:
    url: str
    terms: str
    files: tuple[Remote, ...]


# Addresses, sizes and checksums are those that TensorFlow Datasets publishes.
SOURCES = {
    "kitti": Source(
        "https://s3.eu-central-1.amazonaws.com/avg-kitti",
        "KITTI, by Geiger, Lenz and Urtasun. Licence: CC BY-NC-SA 3.0, so no commercial use.",
        (
            Remote(
                "data_object_label_2.zip",
                5601213,
                "4efc76220d867e1c31bb980bbf8cbc02599f02a9cb4350effa98dbb04aaed880",
                "training/label_2",
            ),
            Remote(
                "devkit_object.zip",
                63794,
                "ce0b76b69c0c5f89690a0d65b7302bbbdb962a0c7e8aba6efc7050d1b04b4cf1",
                "mapping",
            ),
            Remote(
                "data_object_image_2.zip",
                12569945557,
                "351c5a2aa0cd9238b50174a3a62b846bc5855da256b82a196431d60ff8d43617",
                "training/image_2",
            ),
        ),
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz",
        "CIFAR-10, by Krizhevsky, Nair and Hinton. Licence: see their page, and cite them.",
        (
            Remote(
                "cifar-10-binary.tar.gz",
                170052171,
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
    "smallnorb": Source(
        "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small",
        "smallNORB, by LeCun, Huang and Bottou. Licence: for research; see the publisher's page.",
        (
            Remote(
                f"{PARTS[0]}-cat.mat.gz",
                348,
                "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
            ),
            Remote(
                f"{PARTS[0]}-info.mat.gz",
                71052,
                "de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32",
            ),
            Remote(
                f"{PARTS[0]}-dat.mat.gz",
                131896188,
                "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
            ),
            Remote(
                f"{PARTS[1]}-cat.mat.gz",
                347,
                "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
            ),
            Remote(
                f"{PARTS[1]}-info.mat.gz",
                10428,
                "16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2",
            ),
            Remote(
                f"{PARTS[1]}-dat.mat.gz",
                130799817,
                "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
            ),
        ),
    ),
    "mnist": Source(
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        "MNIST, by LeCun, Cortes and Burges. Licence: see their page, and cite them.",
        (
            Remote(
                "train-images-idx3-ubyte.gz",
                9912422,
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            ),
            Remote(
                "train-labels-idx1-ubyte.gz",
                28881,
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            ),
            Remote(
                "t10k-images-idx3-ubyte.gz",
                1648877,
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            ),
            Remote(
                "t10k-labels-idx1-ubyte.gz",
                4542,
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            ),
        ),
    ),
}


def describe(source: Source) -> str:
    total = sum(remote.size for remote in source.files)
    size = f"{total / 1e9:.1f} GB" if total > 1e9 else f"{total / 1e6:.0f} MB"
    return f"{source.terms}\nDownload: {size}, from {source.url}"


def fetch(source: Source, folder: Path) -> None:
    """Fill ``folder``. An interrupted download continues, and a file appears only when whole.

    A file that is already there is replaced only by a verified one, and is then kept beside it.
    """
    staging = folder.with_name(f".{folder.name}.download")
    staging.mkdir(parents=True, exist_ok=True)
    with FileLock(staging / "lock"):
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
