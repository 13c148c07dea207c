"""The rows of the comparison."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import programs
from harness.backends import Backends
from harness.client import Server
from harness.process import Scope
from harness.proxies import haproxy, nginx, splitway, traefik

CONTROL = "nginx"
PEERS = (CONTROL, "haproxy", "traefik", "traefik-fast")
OURS = ("splitway", "splitway-sticky")
VISITORS = 10_000


@dataclass(frozen=True)
class Contender:
    label: str
    version: str
    start: Callable[[Scope, int, Backends], Server]
    # Sent in turn, to this proxy and to the reference beside it.
    cookies: Sequence[str] = ()


def peer(name: str, *, bare_nginx: bool) -> Contender:
    if name == CONTROL:
        programs.install(["nginx"])
        label = "nginx against itself (control)"
        return Contender(
            label, programs.version("nginx", "-v"), partial(nginx.start, bare=bare_nginx)
        )
    if name == "haproxy":
        programs.install(["haproxy"])
        return Contender("HAProxy", programs.version("haproxy", "-v"), haproxy.start)
    programs.install(["traefik"])
    fast = name == "traefik-fast"
    label = "Traefik, experimental fastProxy" if fast else "Traefik"
    return Contender(
        label, programs.version("traefik", "version"), partial(traefik.start, fast=fast)
    )


def ours(name: str, binary: Path) -> Contender:
    version = programs.version(str(binary), "--version")
    start = partial(splitway.start, binary=binary)
    if name == "splitway":
        return Contender("Splitway", version, partial(start, route=splitway.RANDOM_SPLIT))
    ids = random.Random(0)
    cookies = [f"splitway={ids.randbytes(16).hex()}" for _ in range(VISITORS)]
    return Contender(
        "Splitway, sticky cookie", version, partial(start, route=splitway.STICKY_SPLIT), cookies
    )
