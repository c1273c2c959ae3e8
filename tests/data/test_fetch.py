import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from helpers import BIN, run
from vitlib import load_dataset
from vitlib.data.catalog import SOURCES, standin
from vitlib.errors import VitlibError
from vitlib.inputs.fetch import checksum, fetch, fetch_snapshot


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        if name not in server.files:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.asked.append((name, start))
        body = server.files[name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.cut.pop(name, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.cut, server.asked, server.ranges = {}, {}, [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def publish(server, name):
    """The real source's files, with the stand-in's content."""
    home, remotes = standin(name) / name, []
    for remote in SOURCES[name].download.files:
        if remote.unpack:
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                for path in (home / remote.unpack).iterdir():
                    archive.write(path, path.relative_to(home))
            content = packed.getvalue()
        else:
            content = (home / remote.name).read_bytes()
        server.files[remote.name] = content
        remotes.append(
            replace(remote, size=len(content), sha256=hashlib.sha256(content).hexdigest())
        )
    return replace(SOURCES[name].download, url=server.url, files=tuple(remotes))


@pytest.mark.parametrize("ranges", [True, False])
def test_kitti_continues_after_an_interruption(server, tmp_path, ranges):
    source, server.ranges = publish(server, "kitti"), ranges
    server.cut["data_object_image_2.zip"] = 5000
    with pytest.raises(VitlibError, match="Repeat the command"):
        fetch(source, tmp_path / "data/kitti")
    assert load_dataset("kitti").synthetic  # half a download is no data set
    fetch(source, tmp_path / "data/kitti")
    assert server.asked[3:] == [("data_object_image_2.zip", 5000 * ranges)]
    data = load_dataset("kitti", data="real")
    assert len(data) == 640 and len(set(data.groups)) == 32
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["kitti"]


@pytest.mark.parametrize("name", ["mnist", "smallnorb"])
def test_only_a_damaged_file_is_fetched_again_and_the_old_one_is_kept(server, tmp_path, name):
    source, folder = publish(server, name), tmp_path / "data" / name
    fetch(source, folder)
    first = source.files[0].name
    (folder / first).write_bytes(b"mine")
    server.asked.clear()
    fetch(source, folder)
    assert server.asked == [(first, 0)] and (folder / f"{first}.old").read_bytes() == b"mine"
    assert len(load_dataset(name, data="real")) == len(load_dataset(name, data="synthetic"))


def test_the_command_states_terms_and_refuses_a_wrong_file(server, tmp_path):
    server.files["train-images-idx3-ubyte.gz"] = b"not what was promised"
    result = run(BIN / "vitlib", "fetch", "mnist", "--mirror", server.url)
    assert result.returncode == 1 and "Traceback" not in result.stdout
    assert all(words in result.stdout for words in ("12 MB", "Licence", "checksum"))
    assert not (tmp_path / "data/mnist").exists()


@pytest.mark.parametrize("name", ["solar", "pacs", "groceries", "steel"])
def test_a_snapshot_is_verified_before_it_appears(server, tmp_path, name):
    real, home = SOURCES[name].download, standin(name) / name
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(home, f"repository-{real.commit}/{real.folder}")
        archive.add(__file__, f"repository-{real.commit}/{real.folder or '.'}/code.py")
    server.files[f"{real.repository}/archive/{real.commit}.tar.gz"] = packed.getvalue()
    with pytest.raises(VitlibError, match="does not match its checksum"):
        fetch_snapshot(replace(real, url=server.url), tmp_path / "data" / name)
    assert not list((tmp_path / "data").iterdir())
    fetch_snapshot(replace(real, url=server.url, sha256=checksum(home)), tmp_path / "data" / name)
    data = load_dataset(name, data="real")
    assert data.classes in (["0", "1", "2"], ["0.00", "1.00", "2.00"])
    assert data.fingerprint == load_dataset(name, data="synthetic").fingerprint
    assert not list(tmp_path.rglob("code.py"))
