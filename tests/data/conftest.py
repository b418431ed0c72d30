import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="package")
def _loopback():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if self.path not in state.files:
                self.send_error(404)
                return
            body = state.files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: state.cut_at])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        state = SimpleNamespace(url=f"http://127.0.0.1:{httpd.server_port}")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        httpd.shutdown()


@pytest.fixture(autouse=True)
def server(_loopback, monkeypatch):
    """Serves `files` by path. Every test downloads from here, so none can reach the network."""
    _loopback.files, _loopback.requests, _loopback.cut_at = {}, [], None
    monkeypatch.setenv("DGL_REPO", _loopback.url + "/")
    monkeypatch.setenv("DGL_GSL_OGB_URL", _loopback.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return _loopback


@pytest.fixture
def machine_memory(monkeypatch):
    def set_total(total):
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=total))

    return set_total


@pytest.fixture
def pairs_in():
    """The linked pairs of a dataset, after checking that its graph is tidy."""

    def read(dataset):
        edges = np.column_stack(dataset.graph.edges()).tolist()
        pairs = sorted({(u, v) for u, v in edges if u < v})
        assert sorted(map(tuple, edges)) == sorted(pairs + [(v, u) for u, v in pairs])
        return pairs

    return read
