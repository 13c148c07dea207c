"""Reads what a proxy and the load generator negotiate, from the ServerHellos between them.

They are the last messages of TLS 1.3 that are not encrypted (RFC 8446, section 4.1.3).
"""

import select
import socket
from contextlib import suppress
from dataclasses import replace

from harness import h2load
from harness.cases import Case
from harness.client import Server
from harness.machine import LOOPBACK
from harness.process import Scope

REQUESTS = 20
SECONDS = 10
EXPECTED = f"TLS 1.3, {h2load.CIPHER}, {h2load.GROUP}, not resumed"

_PRE_SHARED_KEY, _SUPPORTED_VERSIONS, _KEY_SHARE = 41, 43, 51
_NAMES = {"0304": "TLS 1.3", "1301": "TLS_AES_128_GCM_SHA256", "001d": "X25519"}


def negotiated(server: Server, core: int, case: Case) -> str:
    """Relays a few of the case's requests, and fails unless each handshake is as expected."""
    hellos = []
    with Scope() as scope, socket.create_server((LOOPBACK, 0)) as tap:
        tap.settimeout(SECONDS)
        load = h2load.start(
            scope,
            core,
            replace(server, port=tap.getsockname()[1]),
            SECONDS,
            connections=None if case.close else 1,
            streams=case.streams,
            requests=REQUESTS,
        )
        try:
            for _ in range(REQUESTS if case.close else 1):
                with tap.accept()[0] as near, socket.create_connection(server.address) as far:
                    hellos.append(_describe(_relay(near, far)))
        except OSError as error:
            raise load.process.failure(f"after {len(hellos)} handshakes: {error}") from error
        if (answered := load.wait().requests) != REQUESTS:
            raise load.process.failure(f"{answered} of {REQUESTS} requests were answered")
    for hello in hellos:
        if hello != EXPECTED:
            raise server.process.failure(f"negotiated {hello}; expected {EXPECTED}")
    return hellos[0]


def _relay(client: socket.socket, server: socket.socket) -> bytes:
    """Returns what the server sent."""
    sent = b""
    with suppress(ConnectionError):
        while ready := select.select([server, client], [], [], SECONDS)[0]:
            if not (data := ready[0].recv(65536)):
                break
            if ready[0] is server:
                sent += data
            (client if ready[0] is server else server).sendall(data)
    return sent


def _describe(stream: bytes) -> str:
    if len(stream) < 44 or (stream[0], stream[5]) != (22, 2):
        return "no ServerHello"
    hello = stream[9 : 9 + int.from_bytes(stream[6:9])]
    # Past the version, the random and the session id.
    rest = hello[35 + hello[34] :]
    cipher, rest = rest[:2], rest[5:]
    extensions = {}
    while rest:
        end = 4 + int.from_bytes(rest[2:4])
        extensions[int.from_bytes(rest[:2])], rest = rest[4:end], rest[end:]
    codes = (
        extensions.get(_SUPPORTED_VERSIONS, hello[:2]),
        cipher,
        extensions.get(_KEY_SHARE, b"")[:2],
    )
    names = [_NAMES.get(code.hex(), f"0x{code.hex()}") for code in codes]
    return ", ".join([*names, "resumed" if _PRE_SHARED_KEY in extensions else "not resumed"])
