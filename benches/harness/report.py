"""Markdown goes to stdout and progress to stderr, so a report can be redirected to a file."""

import sys
from collections.abc import Iterable, Sequence


def progress(message: str) -> None:
    print(message, file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def target(goal: str, measured: str, *, met: bool) -> None:
    print(f"- {goal}: **{'met' if met else 'missed'}** ({measured})")
