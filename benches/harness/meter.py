"""Loads several proxies at the same time, and divides each one's CPU time by its requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness import BenchError, usage
from harness.backends import Backends
from harness.cases import Case
from harness.client import Server
from harness.process import Scope

WARM_UP_SECONDS = 1

# Each entry gets a load generator of its own, and their costs are pooled.
Side = Sequence[Server]


@dataclass
class Meter:
    case: Case
    load_core: int
    backends: Backends
    cookies: Sequence[str] = ()
    answered: dict[Server, int] = field(default_factory=dict)

    def rounds(self, sides: Sequence[Side], rounds: int, seconds: int) -> list[list[float]]:
        """Returns each side's microseconds of CPU per request, round by round."""
        costs: list[list[float]] = [[] for _ in sides]
        for index in range(rounds):
            # Taking turns to start first cancels any advantage in it.
            order = [(index + offset) % len(sides) for offset in range(len(sides))]
            measured = self.costs([sides[side] for side in order], seconds)
            for side, cost in zip(order, measured, strict=True):
                costs[side].append(cost)
        return costs

    def costs(self, sides: Sequence[Side], seconds: int) -> list[float]:
        clocks = [[usage.CpuClock(server.process) for server in set(side)] for side in sides]
        answered = self.load([server for side in sides for server in side], seconds)
        return [
            sum(clock.microseconds() for clock in own) / sum(map(answered.__getitem__, set(side)))
            for side, own in zip(sides, clocks, strict=True)
        ]

    def load(self, servers: Sequence[Server], seconds: int) -> dict[Server, int]:
        """Returns the requests that each answered, all of which were answered well."""
        served_before = self.backends.requests_served()
        with Scope() as scope:
            loads = [
                self.case.load(scope, self.load_core, server, seconds, self.cookies)
                for server in servers
            ]
            results = [load.wait() for load in loads]

        answered = dict.fromkeys(servers, 0)
        for server, result in zip(servers, results, strict=True):
            if result.errors:
                raise server.process.failure(f"errors under load: {result.errors}")
            if not result.requests:
                raise server.process.failure("completed no request under load")
            if result.bytes < result.requests * self.case.body_bytes:
                raise server.process.failure(f"{result.bytes} bytes in {result.requests} answers")
            answered[server] += result.requests
            self.answered[server] = self.answered.get(server, 0) + result.requests

        # This catches the redirects that wrk takes for successes, without slowing it down.
        served = self.backends.requests_served() - served_before
        if served < (completed := sum(answered.values())):
            raise BenchError(f"the load got {completed} answers, but the backends gave {served}")
        return answered
