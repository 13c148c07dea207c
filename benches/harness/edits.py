"""The ways in which a file gets changed.

Each function does its preparation and returns the step that makes the change, which is the
moment to time from.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Commit = Callable[[], object]

# Long enough that a reload set off by preparation is over, and cannot pick up the timed edit.
SETTLE_SECONDS = 0.25


def in_place(path: Path, text: str) -> Commit:
    return lambda: path.write_text(text)


def rename_over(path: Path, text: str) -> Commit:
    def commit() -> None:
        staged = path.with_suffix(".new")
        staged.write_text(text)
        staged.replace(path)

    return commit


def symlink_swap(path: Path, text: str) -> Commit:
    """As the kubelet updates a mounted ConfigMap: only the `..data` link changes."""
    data = path.with_name("..data")
    # The other edits leave a plain file, so first lay it out as a mount, with its text unchanged.
    old = _publish(data, path.name, path.read_text())
    _link(path, Path(data.name, path.name))
    time.sleep(SETTLE_SECONDS)

    def commit() -> None:
        _publish(data, path.name, text)
        shutil.rmtree(old)

    return commit


def _publish(data: Path, name: str, text: str) -> Path:
    version = Path(tempfile.mkdtemp(prefix="..", dir=data.parent))
    (version / name).write_text(text)
    _link(data, Path(version.name))
    return version


def _link(path: Path, target: Path) -> None:
    staged = path.with_name("..data_tmp")
    staged.symlink_to(target)
    staged.replace(path)


# In this order an in-place write always meets a plain file.
ROTATION = {
    "Written in place": in_place,
    "`..data` symlink swapped": symlink_swap,
    "Renamed over": rename_over,
}
