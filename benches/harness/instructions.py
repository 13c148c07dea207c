"""Splitway's user-space instructions and system calls per request, counted by callgrind."""

import argparse
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import (
    BenchError,
    arguments,
    backends,
    checks,
    experiment,
    machine,
    programs,
    report,
    rollout,
    visitors,
)
from harness.backends import Backends
from harness.cases import CASES, Case
from harness.client import Client, Server
from harness.machine import Cores
from harness.meter import Meter
from harness.process import Scope
from harness.proxies import splitway

SHORT_SECONDS = 1
SECONDS = 3


@dataclass(frozen=True)
class Count:
    requests: int
    instructions: int
    system_calls: int
    clock_reads: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        type=arguments.some_of(CASES),
        default=list(CASES),
        metavar="CASE[,CASE]",
        help=", ".join(CASES),
    )
    parser.add_argument(
        "--seconds",
        type=arguments.positive,
        default=SECONDS,
        help="of load that count (default: %(default)s)",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keep the longer load's profile as DIR/callgrind.out.CASE, for callgrind_annotate",
    )


def run(args: argparse.Namespace) -> None:
    programs.install(
        ["nginx", "wrk", "h2load", "valgrind", "callgrind_control", "callgrind_annotate"]
    )
    binary = programs.splitway_binary(args.binary)
    if args.keep:
        try:
            args.keep.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BenchError(f"--keep: {error}") from error
    cores = machine.claim_cores()
    rows = []
    with Scope() as scope:
        behind = backends.start(scope, cores.load)
        for name in args.cases:
            report.progress(f"counting {name}")
            directory = scope.directory()
            short, long = _count(cores, behind, binary, CASES[name], args.seconds, directory)
            if (requests := long.requests - short.requests) <= 0:
                raise BenchError(f"{name}: the longer load made no more requests than the shorter")
            if args.keep:
                shutil.copy(directory / "profile.3", args.keep / f"callgrind.out.{name}")
            rows.append(
                [
                    name,
                    f"{(long.instructions - short.instructions) / requests:,.0f}",
                    f"{(long.system_calls - short.system_calls) / requests:.2f}",
                    f"{(long.clock_reads - short.clock_reads) / requests:.2f}",
                    f"{long.requests:,}",
                ]
            )
    print(
        f"Per request: the difference between a load of {SHORT_SECONDS} s and one of "
        f"{SHORT_SECONDS + args.seconds} s, so that the start\nand the opening of connections "
        "cancel. All threads count.\n"
    )
    report.table(
        ["Case", "Instructions", "System calls", "Clock reads", "Requests in the profile"], rows
    )


def _count(
    cores: Cores, behind: Backends, binary: Path, case: Case, seconds: int, directory: Path
) -> tuple[Count, Count]:
    callgrind = (
        *("valgrind", "--tool=callgrind", "--instr-atstart=no", "--collect-systime=yes"),
        f"--callgrind-out-file={directory / 'profile'}",
    )
    with Scope() as scope:
        proxy = splitway.start(scope, cores.proxy, behind, case.job, binary=binary, under=callgrind)
        cookies = visitors.cookies() if case.job.sticky else ()
        if case.job.experiment:
            cookies = experiment.cookies(proxy)
        meter = Meter(case, cores.load, behind, cookies)

        def period(length: int, dump: int) -> Count:
            # The backends also count the requests that were under way when the load ended.
            before = behind.requests_served()
            meter.load([proxy], length)
            _control(proxy, "--dump")
            requests = behind.requests_served() - before - 1
            return Count(requests, *_totals(directory / f"profile.{dump}"))

        _control(proxy, "--instr=on")
        # Valgrind translates code when it first runs, which would time a load's requests out.
        with Client(proxy) as client:
            checks.backend_of(proxy, client.get(case.path), case.body_bytes)
        meter.load([proxy], SHORT_SECONDS)
        meter.answered.clear()
        judged = rollout.wait_until_counting(proxy) if case.job.rollout else 0
        # Unlike --zero, this also resets the count of system calls.
        _control(proxy, "--dump")
        counts = period(SHORT_SECONDS, 2), period(SHORT_SECONDS + seconds, 3)
        if case.job.rollout:
            rollout.wait_until_judged(proxy, judged + meter.answered[proxy])
        if case.job.experiment:
            experiment.wait_until_counted(proxy, meter.answered[proxy])
        return counts


def _control(proxy: Server, order: str) -> None:
    with Scope() as scope:
        cpus = tuple(os.sched_getaffinity(0))
        pid = str(proxy.process.child.pid)
        control = scope.start("callgrind_control", cpus, "callgrind_control", order, pid)
        control.wait(30)
        if "OK" not in control.output():
            raise control.failure(f"{order} was not obeyed")


def _totals(profile: Path) -> tuple[int, int, int]:
    """Instructions, system calls and clock reads, which are system calls only under valgrind."""
    fields = dict(re.findall(r"^(events|totals): (.+)$", profile.read_text(), re.MULTILINE))
    totals = dict(zip(fields["events"].split(), fields["totals"].split(), strict=False))
    functions = programs.output(
        [
            *("callgrind_annotate", "--show=sysCount", "--sort=sysCount"),
            *("--threshold=100", "--auto=no", str(profile)),
        ]
    )
    reads = re.findall(r"^ *([\d,]+) .*clock_gettime", functions, re.MULTILINE)
    clock_reads = sum(int(count.replace(",", "")) for count in reads)
    return int(totals["Ir"]), int(totals["sysCount"]) - clock_reads, clock_reads
