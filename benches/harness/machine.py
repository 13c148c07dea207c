"""The cores and ports that a run may use."""

import os
import re
import resource
import socket
from dataclasses import dataclass
from pathlib import Path

from harness import BenchError

LOOPBACK = "127.0.0.1"

_ports_given: set[int] = set()


@dataclass(frozen=True)
class Cores:
    proxy: int
    load: int


def claim_cores() -> Cores:
    """Picks two CPUs and moves the harness off the measured one. Call it after any build."""
    load, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("two CPUs are needed: one for the proxies and one for the load")
    # Two threads of one core slow each other down, so they are the last resort.
    proxy = next((cpu for cpu in others if _siblings(cpu) != _siblings(load)), others[0])
    os.sched_setaffinity(0, {load})
    return Cores(proxy=proxy, load=load)


def allow_files(count: int) -> None:
    """For the harness, and for whatever it starts from now on."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise BenchError(f"{count} open files are needed, but `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def cpu_model() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found.group(1) if found else os.uname().machine


def free_port() -> int:
    while True:
        with socket.socket() as listener:
            listener.bind((LOOPBACK, 0))
            port: int = listener.getsockname()[1]
        # The kernel may repeat a port that its owner has not bound yet.
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def _siblings(cpu: int) -> str:
    listing = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return listing.read_text() if listing.exists() else str(cpu)
