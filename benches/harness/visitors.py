"""Returning visitors, who are the same in every run."""

import random

from harness.job import COOKIE

COUNT = 10_000


def cookies() -> list[str]:
    ids = random.Random(0)
    return [f"{COOKIE}={ids.randbytes(16).hex()}" for _ in range(COUNT)]
