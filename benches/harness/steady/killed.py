"""One of two endpoints is killed under load."""

import time

from harness import BenchError, backends, wrk
from harness.process import Scope
from harness.steady.rig import Figure, Rig

SECONDS_BEFORE = 2
# Long enough for the dead endpoint to be tried again, twice.
SECONDS_AFTER = 5


def measure(rig: Rig) -> list[Figure]:
    with Scope() as scope:
        victim, survivor = (backends.start(scope, rig.cores.load) for _ in range(2))
        with rig.proxy({"a": [victim.addresses["a"], survivor.addresses["a"]]}) as (proxy, _):
            load = wrk.start(
                scope, rig.cores.load, proxy, SECONDS_BEFORE + SECONDS_AFTER, inspect=True
            )
            time.sleep(SECONDS_BEFORE)
            if victim.requests_served() < wrk.CONNECTIONS:
                raise BenchError("the endpoint to be killed was not being used")
            victim.server.process.kill()
            before = survivor.requests_served()
            result = load.wait()
            after = survivor.requests_served() - before
    return [
        Figure(
            "One of two endpoints killed under load",
            f"{result.describe()}, {after:,} of them after the kill",
            "No GET fails",
            # wrk does not count a request that hangs, so the traffic must be seen to go on.
            result.clean and after > before,
        )
    ]
