"""Stands in for every pod: a server for each variant, which answers with its name."""

from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from harness.ingress.objects import PORTS
from harness.process import Scope


class _Handler(StreamRequestHandler):
    def handle(self) -> None:
        port = self.connection.getsockname()[1]
        variant = next(name for name in PORTS if PORTS[name] == port)
        with suppress(ConnectionError):
            for line in self.rfile:
                if line == b"\r\n":
                    self.wfile.write(
                        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n" + variant.encode()
                    )


def start(scope: Scope) -> None:
    for port in PORTS.values():
        # Every address of the cluster's network namespace, which nothing outside can reach.
        server = scope.enter_context(ThreadingTCPServer(("0.0.0.0", port), _Handler))
        server.daemon_threads = True
        Thread(target=server.serve_forever, daemon=True).start()
        scope.callback(server.shutdown)
