"""Gets the programs to be run: outside ones by tests/tools, Splitway by cargo."""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import BenchError

REPOSITORY = Path(__file__).resolve().parents[2]


def install(names: Iterable[str]) -> None:
    prefix = output([str(REPOSITORY / "tests" / "tools"), *sorted(set(names))]).strip()
    os.environ["PATH"] = prefix + os.pathsep + os.environ["PATH"]


def gateway_crds() -> str:
    return output([str(REPOSITORY / "tests" / "tools"), "gateway-crds"]).strip()


def executable(given: Path) -> Path:
    if not (given.is_file() and os.access(given, os.X_OK)):
        raise BenchError(f"{given} is not an executable file")
    return given.resolve()


def splitway_binary(given: Path | None) -> Path:
    if given is not None:
        return executable(given)
    # Cargo says where the binary is, since the target directory can be moved.
    messages = output(["cargo", "build", "--release", "--message-format=json-render-diagnostics"])
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable") and message["target"]["name"] == "splitway":
            return Path(message["executable"])
    raise BenchError("cargo built no binary called splitway")


def version(*command: str) -> str:
    # The status is ignored because `wrk -v` exits with 1.
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=30)
    found = re.search(r"\d+\.\d+\.\d+", result.stdout + result.stderr)
    return found.group() if found else "unknown"


def output(command: Sequence[str]) -> str:
    try:
        return subprocess.check_output(command, cwd=REPOSITORY, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(str(error)) from error
