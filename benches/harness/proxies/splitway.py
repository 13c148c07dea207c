"""Splitway with one worker, and every other setting at its default."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.backends import WEIGHTS, Backends
from harness.client import HOST, PREFIX, Server, wait_until_ready
from harness.machine import LOOPBACK, free_port
from harness.process import Scope

STICKY_SPLIT = "split = { " + ", ".join(f"{n} = {w}" for n, w in WEIGHTS.items()) + " }"
RANDOM_SPLIT = STICKY_SPLIT + '\nsticky = "none"'


@dataclass(frozen=True)
class Config:
    path: Path
    endpoints: Mapping[str, Sequence[str]]
    http: int = field(default_factory=free_port)
    admin: int = field(default_factory=free_port)

    def text(self, route: str) -> str:
        """The whole file, where `route` says where the one route leads."""
        sections = [
            f'[listen]\nhttp = "{LOOPBACK}:{self.http}"\nadmin = "{LOOPBACK}:{self.admin}"',
            *(
                f"[backends.{name}]\nendpoints = {json.dumps(addresses)}"
                for name, addresses in self.endpoints.items()
            ),
            f'[routes.shop]\nhost = "{HOST}"\npath = "{PREFIX}"\n{route}',
        ]
        return "\n\n".join(sections) + "\n"


def configure(scope: Scope, endpoints: Mapping[str, Sequence[str]], route: str) -> Config:
    config = Config(scope.directory() / "splitway.toml", endpoints)
    config.path.write_text(config.text(route))
    return config


def run(scope: Scope, core: int, binary: Path, config: Config) -> Server:
    process = scope.start(
        "splitway", core, binary, "run", "--config", config.path, "--workers", "1"
    )
    wait_until_ready(Server(process, config.admin), "/readyz")
    return Server(process, config.http)


def start(scope: Scope, core: int, backends: Backends, *, binary: Path, route: str) -> Server:
    return run(scope, core, binary, configure(scope, backends.endpoints(), route))
