"""Shows that a proxy does the work that it is being charged for."""

from collections.abc import Sequence

from harness.backends import BODY_BYTES, ECHO_PATH, FORWARDED, WEIGHTS
from harness.client import HOST, Answer, Client, Server

SAMPLES = 3000
# Over five standard deviations of a fair 90/10 draw of that size.
TOLERANCE_PERCENT = 3


def backend_of(server: Server, answer: Answer) -> str:
    name = answer.body[:1]
    if name not in WEIGHTS or answer.body != name * BODY_BYTES:
        raise server.process.failure(f"not a backend's answer: {answer.body[:60]!r}")
    return name


def split(server: Server) -> float:
    """Returns the percentage that went to `a`."""
    with Client(server) as client:
        return _share(server, [backend_of(server, client.get()) for _ in range(SAMPLES)])


def sticky_split(server: Server, cookies: Sequence[str]) -> float:
    """Returns the percentage of visitors that went to `a`, and stayed there."""
    with Client(server) as client:
        first, second = (
            [backend_of(server, client.get(headers={"Cookie": c})) for c in cookies[:SAMPLES]]
            for _ in range(2)
        )
    if first != second:
        raise server.process.failure("the same cookie reached different backends")
    return _share(server, first)


def missing_headers(server: Server) -> list[str]:
    with Client(server) as client:
        seen = dict(zip(FORWARDED, client.get(ECHO_PATH).body.splitlines(), strict=True))
    return [name for name, value in seen.items() if not value or (name == "Host" and value != HOST)]


def _share(server: Server, names: Sequence[str]) -> float:
    share = 100 * names.count("a") / len(names)
    if abs(share - WEIGHTS["a"]) > TOLERANCE_PERCENT:
        raise server.process.failure(f"sent {share:.1f}% to backend a, not {WEIGHTS['a']}%")
    return share
