"""Child processes that are pinned to a core and end with the scope that started them."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import BenchError

STOP_SECONDS = 30

Cpus = int | tuple[int, ...]


@dataclass(frozen=True)
class Process:
    name: str
    child: subprocess.Popen[bytes]
    log: Path

    def running(self) -> bool:
        return self.child.poll() is None

    def wait(self, seconds: float) -> None:
        try:
            self.child.wait(seconds)
        except subprocess.TimeoutExpired:
            raise self.failure("did not stop") from None

    def kill(self) -> None:
        _stop(self.child)

    def interrupt(self) -> None:
        """Asks it to stop, which it must do with success."""
        self.child.send_signal(signal.SIGINT)
        try:
            status = self.child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure(f"still running {STOP_SECONDS} s after SIGINT") from None
        if status != 0:
            raise self.failure(f"exited with status {status}")

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def failure(self, problem: str) -> BenchError:
        """An error that quotes the log, which is deleted with the scope."""
        tail = [f"  | {line}" for line in self.output().splitlines()[-20:]]
        return BenchError("\n".join([f"{self.name}: {problem}", *tail]))


class Scope(ExitStack):
    """Owns processes and their files until its `with` block ends."""

    def directory(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="splitway-bench-")))

    def start(self, name: str, cpus: Cpus, *command: str | Path) -> Process:
        listed = str(cpus) if isinstance(cpus, int) else ",".join(map(str, cpus))
        log = self.directory() / "log"
        with log.open("wb") as output:
            child = subprocess.Popen(
                ["taskset", "--cpu-list", listed, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                # Its id then also names the workers that it forks.
                process_group=0,
            )
            self.callback(_stop, child)
        return Process(name, child, log)


def _stop(child: subprocess.Popen[bytes]) -> None:
    # Nothing here has state to save, and a graceful stop would wait out a drain delay.
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
