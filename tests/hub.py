"""A small stand-in for the Hugging Face Hub, on loopback."""

import contextlib
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        repository, _, rest = self.path.strip("/").partition("/resolve/")
        name = rest.partition("/")[2]
        file = self.server.folder / repository.rpartition("/")[2] / name
        status, code = 200, ""
        if repository == "some/gated":
            status, code = 403, "GatedRepo"
        elif not file.parent.is_dir():
            status, code = 404, "RepoNotFound"
        elif not file.is_file():
            status, code = 404, "EntryNotFound"
        body = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        etag = hashlib.sha256(body).hexdigest()
        for header in (
            ("X-Error-Code", code),
            ("X-Repo-Commit", "a" * 40),
            ("ETag", etag),
            ("Content-Length", len(body)),
        ):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def fake_hub(folder):
    """Serves `folder/NAME` as the repository `any/NAME`.

    It yields the environment of a process that uses it, and the list of the paths asked for.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.folder, server.requests = folder, []
        threading.Thread(target=server.serve_forever).start()
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_CACHE": str(folder / "hf/hub"),
            "TAPEMILL_HOME": str(folder),
        }
        try:
            yield os.environ | own, server.requests
        finally:
            server.shutdown()
