"""The options of the benchmarks that fill a cluster."""

from argparse import ArgumentParser, ArgumentTypeError

from harness.arguments import positive
from harness.ingress import objects


def add(parser: ArgumentParser, *, sizes: str) -> None:
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default=sizes,
        metavar="N[,N]",
        help="numbers of routes (default: %(default)s)",
    )
    # The first start after objects are created competes with the control plane digesting them.
    parser.add_argument(
        "--starts",
        type=positive,
        default=5,
        metavar="N",
        help="the time to ready is the median of this many starts (default: %(default)s)",
    )
    parser.add_argument(
        "--only-splitway",
        action="store_true",
        help="leave out other controllers and unrelated objects, where the benchmark has them",
    )


def _sizes(text: str) -> list[int]:
    sizes = sorted(set(map(positive, text.split(","))))
    if sizes[-1] > objects.MOST_SITES:
        raise ArgumentTypeError(f"there are addresses for {objects.MOST_SITES} routes at most")
    return sizes
