"""Load from wrk, which always has a time limit."""

import json
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.client import HOST, PATH, Server
from harness.machine import LOOPBACK
from harness.process import Process, Scope

CONNECTIONS = 64
SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Result:
    requests: int
    bytes: int
    p99_ms: float
    errors: dict[str, int]

    @property
    def clean(self) -> bool:
        return self.requests > 0 and not self.errors

    def describe(self) -> str:
        kinds = f" ({self.describe_errors()})" if self.errors else ""
        return f"{sum(self.errors.values()):,} failed{kinds}, {self.requests:,} answered"

    def describe_errors(self) -> str:
        return ", ".join(f"{kind}: {count}" for kind, count in self.errors.items())


@dataclass(frozen=True)
class Load:
    process: Process
    seconds: int

    def wait(self) -> Result:
        self.process.wait(self.seconds + 10)
        summary = re.search(r"^summary (.+)$", self.process.output(), re.MULTILINE)
        if summary is None:
            raise self.process.failure("gave no summary")
        counts: dict[str, int] = json.loads(summary.group(1))
        requests, size = counts.pop("requests"), counts.pop("bytes")
        p99_ms = counts.pop("p99") / 1000
        errors = {kind: count for kind, count in counts.items() if count}
        return Result(requests, size, p99_ms, errors)

    def stop(self) -> Result:
        if not self.process.running():
            raise self.process.failure("the load ended before the scenario did")
        self.process.child.send_signal(signal.SIGINT)
        return self.wait()


def start(
    scope: Scope,
    core: int,
    target: Server,
    seconds: int,
    *,
    cookies: Sequence[str] = (),
    inspect: bool = False,
    connections: int = CONNECTIONS,
    path: str = PATH,
    headers: Sequence[str] = (),
    pause_ms: int = 0,
) -> Load:
    """With `inspect`, wrk also counts 1xx and 3xx answers, at a cost to its rate."""
    cookie_file = scope.directory() / "cookies"
    cookie_file.write_text("".join(f"{cookie}\n" for cookie in cookies))
    process = scope.start(
        f"wrk against {target.process.name}",
        core,
        "wrk",
        "--threads=1",
        f"--connections={connections}",
        f"--duration={seconds}s",
        f"--header=Host: {HOST}",
        *(f"--header={header}" for header in headers),
        f"--script={SCRIPT}",
        f"http://{LOOPBACK}:{target.port}{path}",
        "inspect" if inspect else "count",
        cookie_file,
        str(pause_ms),
    )
    return Load(process, seconds)
