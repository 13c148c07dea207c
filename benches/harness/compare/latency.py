"""Latency at a fixed rate, far below what any of the proxies can serve.

Proxies that were loaded together would wait for each other. So they take short turns on one core,
with the same times of arrival, and a spell of noise falls on all of them.
"""

import random
from statistics import median, quantiles

from harness import checks, report, wrk
from harness.compare import verdicts
from harness.compare.lineup import Line, Lineup
from harness.contenders import SPLITWAY
from harness.figures import Ratio
from harness.job import PLAIN
from harness.paced import Pacer
from harness.pair import Bench
from harness.process import Scope

RATE = 5000
TURNS_PER_SECOND = 4
# Not counted: a proxy has been idle since its last turn, and every connection is used in this time.
SETTLE_SECONDS = 0.025
PERCENTILES = (50, 99)
DIRECT, REFERENCE = "direct", "reference"


def compare(bench: Bench, lineup: Lineup) -> list[Line]:
    report.progress("latency: measuring all in turns")
    rounds = _measure(bench, lineup)
    ratios = {
        percent: {
            name: Ratio(own[percent], rounds[REFERENCE][percent]) for name, own in rounds.items()
        }
        for percent in PERCENTILES
    }
    labels = {DIRECT: "No proxy (floor)", REFERENCE: f"{lineup.reference.label} (reference)"}
    labels |= {name: contender.label for name, contender in lineup.contenders.items()}

    print(
        f"\n## Latency\n\n{RATE:,} requests a second at random times, open loop, on "
        f"{wrk.CONNECTIONS} connections, in turns of {1000 // TURNS_PER_SECOND} ms.\n"
    )
    report.table(
        ["Proxy", *(cell for p in PERCENTILES for cell in (f"p{p}, µs", "Ratio", "Range"))],
        [
            [label, *(cell for p in PERCENTILES for cell in _cells(ratios[p][name]))]
            for name, label in labels.items()
        ],
    )
    p50, p99 = (Line(f"p{p} at {RATE:,} requests a second", ratios[p]) for p in PERCENTILES)
    verdicts.control(lineup, p99)
    if lineup.against_nginx and SPLITWAY in rounds:
        verdicts.at_most("Splitway: p99 no worse than nginx's", 1, p99.ratios[SPLITWAY].median)
    return [p50, p99]


def _cells(ratio: Ratio) -> list[str]:
    return [f"{median(ratio.own):.0f}", *ratio.cells()]


def _measure(bench: Bench, lineup: Lineup) -> dict[str, dict[int, list[float]]]:
    """Returns each one's percentiles, round by round."""
    with Scope() as scope:
        servers = {DIRECT: bench.backends.server}
        for name, contender in {REFERENCE: lineup.reference, **lineup.contenders}.items():
            servers[name] = contender.start(scope, bench.cores.proxy, bench.backends, PLAIN)
            checks.split(servers[name])
        pacers = {name: Pacer(scope, server, wrk.CONNECTIONS) for name, server in servers.items()}
        _round(pacers, range(1))

        rounds: dict[str, dict[int, list[float]]] = {
            name: {percent: [] for percent in PERCENTILES} for name in pacers
        }
        turns = bench.seconds * TURNS_PER_SECOND
        for index in range(bench.rounds):
            for name, samples in _round(pacers, range(index * turns, (index + 1) * turns)).items():
                cuts = quantiles(samples, n=100)
                for percent in PERCENTILES:
                    rounds[name][percent].append(cuts[percent - 1])
        return rounds


def _round(pacers: dict[str, Pacer], turns: range) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in pacers}
    for turn in turns:
        for name in random.Random(turn).sample(list(pacers), len(pacers)):
            samples[name] += pacers[name].run(RATE, 1 / TURNS_PER_SECOND, SETTLE_SECONDS, turn)
    return samples
