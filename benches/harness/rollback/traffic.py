"""Backends that can be made to fail, and users who count what fails."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from harness.machine import LOOPBACK

RATE = 200
CONNECTIONS = 12
PATIENCE_SECONDS = 10


class Backend(ThreadingHTTPServer):
    """It answers 500 to everything until the time `dead_until`."""

    dead_until = 0.0
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        """A proxy that is stopped resets its connections, which is no fault."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Backend

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = 500 if time.monotonic() < self.server.dead_until else 200
        self.wfile.write(b"HTTP/1.1 %d \r\nContent-Length: 2\r\n\r\nhi" % status)

    def do_POST(self) -> None:
        self.do_GET()


@contextmanager
def backend(host: str, port: int) -> Iterator[Backend]:
    with Backend((host, port), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Users:
    """Each request is of a new visitor. They come at even times, to each of `ports` in turn."""

    def __init__(self, method: str, host: str, ports: Sequence[int]) -> None:
        self.ports = ports
        self.failures: list[str] = []
        self._method, self._host = method, host
        self._turns, self._start, self._stop = count(), time.monotonic(), threading.Event()
        self._threads = [threading.Thread(target=self._browse) for _ in range(CONNECTIONS)]

    def __enter__(self) -> "Users":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _browse(self) -> None:
        for turn in self._turns:
            if self._stop.wait(max(0, self._start + turn / RATE - time.monotonic())):
                return
            ports = self.ports
            try:
                if (status := self._ask(ports[turn % len(ports)])) != 200:
                    self.failures.append(str(status))
            except (OSError, HTTPException) as error:
                self.failures.append(repr(error))

    def _ask(self, port: int) -> int:
        with closing(HTTPConnection(LOOPBACK, port, timeout=PATIENCE_SECONDS)) as connection:
            body = b"order" if self._method == "POST" else None
            connection.request(self._method, "/", body, {"Host": self._host})
            response = connection.getresponse()
            response.read()
            return response.status
