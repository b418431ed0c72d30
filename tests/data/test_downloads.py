import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from dgl_gsl.data.download import download_folder
from dgl_gsl.data.ogb_folders import find_files
from dgl_gsl.errors import DownloadError

CONTENT = np.random.default_rng(0).bytes(3000) + bytes(100_000)
TARGET = Path("root/data")


def zipped(content):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("data/file", content)
    return buffer.getvalue()


@pytest.fixture
def host(monkeypatch):
    """Each of `plan` serves one request: the bytes to send before a stall, or an error's status."""
    state = SimpleNamespace(body=zipped(CONTENT), tag='"1"', plan=[], starts=[], has_ranges=True)
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.starts.append(start)
            step = state.plan.pop(0) if state.plan else None
            start *= state.has_ranges and self.headers.get("If-Range") == state.tag
            if isinstance(step, str) or start >= len(state.body):
                self.send_error(int(step or 416))
                return
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(state.body) - start))
            self.send_header("ETag", state.tag)
            self.end_headers()
            self.wfile.write(state.body[start:][:step])
            if step is not None:
                over.wait()

        def log_message(self, *_):
            pass

    monkeypatch.setattr("dgl_gsl.data.fetch.STALL_SECONDS", 0.15)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        url = f"http://127.0.0.1:{httpd.server_port}/data.zip"
        state.download = lambda: download_folder(url, TARGET, ["file"])
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        over.set()
        httpd.shutdown()


def assert_whole(content=CONTENT):
    assert (TARGET / "file").read_bytes() == content
    assert list(TARGET.parent.iterdir()) == [TARGET]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_stalled_download_goes_on(host, has_ranges):
    host.plan, host.has_ranges = [1000], has_ranges
    host.download()
    assert host.starts[:2] == [0, 1000]
    assert_whole()


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_later_call_goes_on_unless_the_file_has_changed(host, has_changed):
    host.plan = [1000, "503", "503"]
    with pytest.raises(DownloadError, match=r"503.*goes on where this stopped"):
        host.download()
    if has_changed:
        host.body, host.tag = zipped(CONTENT[::-1]), '"2"'
    host.download()
    assert host.starts[-1] == 1000
    assert_whole(CONTENT[::-1] if has_changed else CONTENT)


def test_the_disk_must_hold_the_archive_and_then_its_files(host, monkeypatch):
    disk = SimpleNamespace(free=5000)
    monkeypatch.setattr("shutil.disk_usage", lambda path: disk)
    with pytest.raises(DownloadError, match="for the archive and its files"):
        host.download()
    assert not list(TARGET.parent.iterdir())
    disk.free = 50_000
    with pytest.raises(DownloadError, match=r"needs 0\.1 MB more to unpack"):
        host.download()
    disk.free = 200_000
    host.download()
    assert host.starts[-1] == len(host.body)
    assert_whole()


@pytest.mark.parametrize("name", ["ogbn_arxiv_dgl", "ogbn_arxiv_pyg"])
def test_the_folders_of_ogbs_own_loaders_are_reused(name, server):
    folder = Path("root", name)
    (folder / "raw").mkdir(parents=True)
    (folder / "raw/edge.csv.gz").touch()
    for root in (folder.parent, folder):
        assert find_files(root, "ogbn-arxiv", "arxiv", {"edges": "raw/edge.csv.gz"})[0] == folder
    assert not server.requests
