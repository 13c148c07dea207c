"""Measures a proxy beside the reference.

Run one after the other, identical proxies can differ by 25% on a virtual machine. So both share
one core and are loaded at the same time: whatever slows one slows the other, and the ratio holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness import BenchError, checks, usage, wrk
from harness.backends import Backends
from harness.client import Server
from harness.contenders import Contender
from harness.machine import Cores
from harness.process import Scope

WARM_UP_SECONDS = 2


@dataclass(frozen=True)
class Round:
    """Microseconds of CPU per request."""

    contender: float
    reference: float

    @property
    def ratio(self) -> float:
        return self.contender / self.reference


@dataclass(frozen=True)
class Measurement:
    rounds: list[Round]
    peak_resident_bytes: int
    percent_to_a: float
    missing_headers: list[str]


@dataclass(frozen=True)
class Bench:
    cores: Cores
    backends: Backends
    reference: Contender
    rounds: int
    seconds: int

    def measure(self, contender: Contender) -> Measurement:
        cookies = contender.cookies
        with Scope() as scope:
            proxy = contender.start(scope, self.cores.proxy, self.backends)
            reference = self.reference.start(scope, self.cores.proxy, self.backends)
            checks.split(reference)
            share = checks.sticky_split(proxy, cookies) if cookies else checks.split(proxy)
            missing = checks.missing_headers(proxy)

            self._costs([proxy, reference], WARM_UP_SECONDS, cookies)
            rounds = []
            for index in range(self.rounds):
                # Taking turns to start first cancels any advantage in it.
                order = [reference, proxy] if index % 2 else [proxy, reference]
                costs = self._costs(order, self.seconds, cookies)
                rounds.append(Round(costs[proxy], costs[reference]))
            return Measurement(rounds, usage.peak_resident_bytes(proxy.process), share, missing)

    def _costs(
        self, servers: Sequence[Server], seconds: int, cookies: Sequence[str]
    ) -> dict[Server, float]:
        served_before = self.backends.requests_served()
        clocks = [usage.CpuClock(server.process) for server in servers]
        with Scope() as scope:
            loads = [
                wrk.start(scope, self.cores.load, server, seconds, cookies=cookies)
                for server in servers
            ]
            results = [load.wait() for load in loads]

        costs = {}
        for server, clock, result in zip(servers, clocks, results, strict=True):
            if result.errors:
                raise server.process.failure(f"errors under load ({result.describe_errors()})")
            if not result.requests:
                raise server.process.failure("completed no request under load")
            costs[server] = clock.microseconds() / result.requests

        # This catches the redirects that wrk takes for successes, without slowing it down.
        served = self.backends.requests_served() - served_before
        completed = sum(result.requests for result in results)
        if served < completed:
            raise BenchError(f"wrk got {completed} answers, but the backends gave only {served}")
        return costs
