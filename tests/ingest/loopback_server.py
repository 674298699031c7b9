"""An HTTP server on loopback whose responses come from a function."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer


@dataclass
class Response:
    """Without a `Content-Length` in `headers`, the body ends when the connection closes."""

    body: bytes = b""
    headers: tuple[tuple[str, str], ...] | list[tuple[str, str]] = ()
    status: int = 200


@contextmanager
def serve_responses(get_response):
    """Yield the URL of a server that answers each request with `get_response(request)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            response = get_response(self)
            self.send_response_only(response.status)
            for name, value in response.headers:
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(response.body)

        do_HEAD = do_GET

    # One request at a time, so that `get_response` needs no lock.
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
