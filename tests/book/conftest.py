"""Chromium, and a loopback server that publishes a folder under a sub-path."""

import shutil
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or pytest.fail("Install chromium, and put it on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def publish():
    """``with publish(folder) as address``. Nothing is served outside ``/sub/path/``."""

    @contextmanager
    def serve(folder):
        class Handler(SimpleHTTPRequestHandler):
            def translate_path(self, path):
                self.directory = str(folder)
                inside = path.startswith("/sub/path/")
                return super().translate_path(path.removeprefix("/sub/path")) if inside else ""

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/sub/path/"
            server.shutdown()

    return serve
