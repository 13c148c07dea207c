"""CPU per request with two workers, one on each core.

One worker with all the load would be busier than each of two, wake less often, and sit beside
other neighbours. So two workers are compared with two processes of one worker, on the same cores
and with as many connections: all that differs is what the workers share. The reference, with two
workers too, is loaded at the same time. The backends have one core and the load has the other.
"""

import os
from dataclasses import replace
from statistics import median

from harness import checks, report, usage
from harness.cases import CASES
from harness.client import Server
from harness.compare import verdicts
from harness.compare.lineup import Line, Lineup
from harness.contenders import Contender
from harness.figures import Ratio
from harness.job import PLAIN, Job
from harness.meter import WARM_UP_SECONDS, Meter
from harness.pair import Bench
from harness.process import Scope

TWO = Job(workers=2)
# Every side gets this load twice.
HALF = replace(CASES["plain"], connections=CASES["plain"].connections // 2)
MIN_WORKER_SHARE = 0.2


def compare(bench: Bench, lineup: Lineup) -> list[Line]:
    over_reference, over_one = {}, {}
    for name, contender in lineup.contenders.items():
        report.progress(f"workers: measuring {name}")
        two, ones, reference = _measure(bench, contender)
        over_reference[name], over_one[name] = Ratio(two, reference), Ratio(two, ones)

    print(
        f"\n## Two workers\n\n{2 * HALF.connections} connections from wrk, and a worker on each "
        "core. The reference has two workers too.\n'Over one' is over two processes of the same "
        "proxy, with one worker and half the connections each.\n"
    )
    report.table(
        ["Proxy", "Ratio", "Range", "Over one", "Range", "µs/request", "With one", "Reference's"],
        [
            [
                lineup.contenders[name].label,
                *ratio.cells(),
                *over_one[name].cells(),
                *(
                    f"{median(c):.1f}"
                    for c in (ratio.own, over_one[name].reference, ratio.reference)
                ),
            ]
            for name, ratio in over_reference.items()
        ],
    )
    line = Line("Two workers", over_reference)
    verdicts.control(lineup, line)
    verdicts.best_peer(lineup, line)
    return [line, Line("Two workers, over its own with one", over_one)]


def _measure(bench: Bench, contender: Contender) -> list[list[float]]:
    cores = (bench.cores.proxy, bench.cores.load)
    with Scope() as scope:
        two = contender.start(scope, cores, bench.backends, TWO)
        ones = [contender.start(scope, core, bench.backends, PLAIN) for core in cores]
        reference = bench.reference.start(scope, cores, bench.backends, TWO)
        for server in (two, *ones, reference):
            checks.split(server)
        sides = [[two, two], ones, [reference, reference]]
        meter = Meter(HALF, bench.cores.proxy, bench.backends)
        meter.costs(sides, WARM_UP_SECONDS)

        pinned = [reference, two] if contender.has_worker_threads else [reference]
        for server in pinned:
            for (thread, _), core in zip(
                usage.threads_by_cpu_time(server.process), cores, strict=False
            ):
                os.sched_setaffinity(thread, {core})
        costs = meter.rounds(sides, bench.rounds, bench.seconds)
        for server in pinned:
            _check_both_worked(server, cores)
        return costs


def _check_both_worked(server: Server, cores: tuple[int, int]) -> None:
    times = usage.threads_by_cpu_time(server.process)
    total = sum(spent for _, spent in times)
    for core in cores:
        share = sum(spent for tid, spent in times if os.sched_getaffinity(tid) == {core}) / total
        if share < MIN_WORKER_SHARE:
            raise server.process.failure(f"its worker on CPU {core} did {share:.0%} of the work")
