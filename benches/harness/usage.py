"""The CPU time, memory and descriptors of a process and its workers, from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harness.process import Process


class CpuClock:
    """Counts the CPU time that a process spends from now on."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._start = _nanoseconds_by_thread(process)

    def microseconds(self) -> float:
        # Thread by thread, so that an idle one that exits does not take its past out of the sum.
        now = _nanoseconds_by_thread(self._process)
        spent = sum(total - self._start.get(thread, 0) for thread, total in now.items())
        if spent <= 0:
            raise self._process.failure("/proc/PID/task/*/schedstat shows no CPU time")
        return spent / 1000


def threads_by_cpu_time(process: Process) -> list[tuple[int, int]]:
    """Their ids and their nanoseconds since the start, the busiest first."""
    times = [(int(thread), spent) for thread, spent in _nanoseconds_by_thread(process).items()]
    return sorted(times, key=lambda each: -each[1])


def cpu_seconds(process: Process) -> float:
    """Since its start."""
    return sum(_nanoseconds_by_thread(process).values()) / 1e9


def peak_resident_bytes(process: Process) -> int:
    """The sum of VmHWM, so pages that a master shares with its worker count twice."""
    return _status_bytes(process, "VmHWM")


def resident_bytes(process: Process) -> int:
    return _status_bytes(process, "VmRSS")


def descriptors(process: Process) -> int:
    return sum(len(list((member / "fd").iterdir())) for member in _group(process))


def _status_bytes(process: Process, field: str) -> int:
    statuses = "".join((member / "status").read_text() for member in _group(process))
    return 1024 * sum(map(int, re.findall(rf"{field}:\s+(\d+) kB", statuses)))


def _nanoseconds_by_thread(process: Process) -> dict[str, int]:
    times = {}
    for member in _group(process):
        for thread in member.glob("task/*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                times[thread.name] = int((thread / "schedstat").read_text().split()[0])
    return times


def _group(process: Process) -> list[Path]:
    if not process.running():
        raise process.failure(f"exited with status {process.child.returncode}")
    members = []
    for entry in Path("/proc").iterdir():
        with suppress(ProcessLookupError, PermissionError):
            if entry.name.isdigit() and os.getpgid(int(entry.name)) == process.child.pid:
                members.append(entry)
    return members
