"""Types of command-line values."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        given = text.split(",")
        for name in given:
            if name not in known:
                raise ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return given

    return names


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def minutes(text: str) -> float:
    if not 0.1 <= float(text) < math.inf:
        raise ArgumentTypeError(f"'{text}' is not a number from 0.1 up")
    return float(text)
