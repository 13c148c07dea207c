"""A huge body in each direction, to a reader that is slower than its writer."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import parse_headers

from harness import usage
from harness.machine import LOOPBACK
from harness.steady.rig import TIMEOUT_SECONDS, Figure, Rig, connect, unfinished_head

BODY_BYTES = 1 << 30
BLOCK_BYTES = 1 << 18
PAUSE_SECONDS = 1
BYTES_PER_SECOND = 200e6
MAX_GROWTH_MB = 10


def measure(rig: Rig) -> list[Figure]:
    with socket.create_server((LOOPBACK, 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(TIMEOUT_SECONDS)
        with rig.proxy({"a": [f"{LOOPBACK}:{listener.getsockname()[1]}"]}) as (proxy, _):
            before = usage.resident_bytes(proxy.process)
            backend = pool.submit(_serve, listener)
            with connect(proxy) as client:
                _write(client, unfinished_head("POST"))
                down = _read_slowly(client)
            up = backend.result()
            growth = (usage.peak_resident_bytes(proxy.process) - before) / 1e6
    return [
        Figure(
            f"1 GiB up and 1 GiB down, read at {BYTES_PER_SECOND / 1e6:.0f} MB/s after a pause",
            f"Peak memory grew by {growth:.1f} MB; {up:,} bytes up, {down:,} down",
            f"Under {MAX_GROWTH_MB} MB, no byte lost",
            growth < MAX_GROWTH_MB and up == down == BODY_BYTES,
        )
    ]


def _serve(listener: socket.socket) -> int:
    with listener.accept()[0] as connection:
        connection.settimeout(TIMEOUT_SECONDS)
        received = _read_slowly(connection)
        _write(connection, b"HTTP/1.1 200 OK\r\n")
    return received


def _write(connection: socket.socket, head: bytes) -> None:
    connection.sendall(head + b"Content-Length: %d\r\n\r\n" % BODY_BYTES)
    block = bytes(BLOCK_BYTES)
    for _ in range(BODY_BYTES // BLOCK_BYTES):
        connection.sendall(block)


def _read_slowly(connection: socket.socket) -> int:
    """Reads one message, and returns the size of the body that arrived."""
    with connection.makefile("rb") as stream:
        stream.readline()
        declared = int(parse_headers(stream).get("Content-Length", 0))
        # On a machine too slow to outrun the pace, the pause still fills every buffer.
        time.sleep(PAUSE_SECONDS)
        started, received = time.monotonic(), 0
        while block := stream.read(min(BLOCK_BYTES, declared - received)):
            received += len(block)
            time.sleep(max(0, started + received / BYTES_PER_SECOND - time.monotonic()))
    return received
