"""Shows, through the admin port, that Splitway's rollout is running and judging the load."""

import json
import time

from harness.backends import WEIGHTS
from harness.client import Client, Server

# The judge collects its evidence once a second.
WAIT_SECONDS = 15


def wait_until_judged(proxy: Server, requests: int) -> int:
    """Waits for that much evidence in the first step, and returns how much there is."""
    if proxy.admin is None:
        raise proxy.process.failure("has no admin port")
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        with Client(Server(proxy.process, proxy.admin)) as client:
            rollouts = json.loads(client.get("/api/v1/rollouts").body)["rollouts"]
        for status in rollouts:
            if (status["phase"], status["weight"]) == ("progressing", WEIGHTS["b"]):
                evidence = status.get("evidence") or {}
                judged = sum(int(side["requests"]) for side in evidence.values())
                if evidence and judged >= requests:
                    return judged
        if time.monotonic() > deadline:
            raise proxy.process.failure(
                f"no rollout is progressing with {requests} requests as evidence: {rollouts}"
            )
        time.sleep(0.05)
