"""What stands between a company's machines and its S3, on loopback."""

import contextlib
import http.client
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@contextlib.contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def s3_gateway(endpoint, prefix, certificate, key):
    """Serves `endpoint` over TLS, and answers 403 outside `prefix`, as an AWS policy would."""

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            wanted = parse_qs(url.query).get("prefix", [url.path[1:].partition("/")[2]])[0]
            if not wanted.startswith(prefix):
                self.send_error(403)
                return
            with contextlib.closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as s3:
                s3.request(self.command, self.path, headers=self.headers)
                answer = s3.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

        def do_HEAD(self):
            self.do_GET()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(Gateway, tls) as port:
        yield f"https://localhost:{port}"


@contextlib.contextmanager
def tunnelling_proxy():
    """Yields its address and the list of hosts that it was asked for. It reaches loopback only."""
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
                self.send_response(200)
                self.end_headers()
                other = {far: self.connection, self.connection: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with serving(Proxy) as port:
        yield f"http://127.0.0.1:{port}", asked
