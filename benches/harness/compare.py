"""CPU per request and memory of Splitway, HAProxy and Traefik, each beside nginx."""

import argparse
from statistics import median

from harness import arguments, backends, contenders, machine, programs, report, wrk
from harness.contenders import CONTROL, OURS, PEERS, Contender
from harness.pair import Bench, Measurement
from harness.process import Scope

NAMES = (*PEERS, *OURS)
ROUNDS = 5
SECONDS = 5
MAX_RATIO = 1.05
MAX_RESIDENT_MB = 20
MAX_CONTROL_ERROR = 0.03


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        type=arguments.some_of(NAMES),
        default=NAMES,
        metavar="NAME[,NAME]",
        help=", ".join(NAMES),
    )
    parser.add_argument(
        "--rounds",
        type=arguments.positive,
        default=ROUNDS,
        help="for each proxy (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds",
        type=arguments.positive,
        default=SECONDS,
        help="of a round (default: %(default)s)",
    )
    parser.add_argument(
        "--bare-nginx", action="store_true", help="the reference sets no forwarded headers"
    )


def run(args: argparse.Namespace) -> None:
    programs.install(["wrk"])
    reference = contenders.peer(CONTROL, bare_nginx=args.bare_nginx)
    rows = {n: contenders.peer(n, bare_nginx=args.bare_nginx) for n in PEERS if n in args.only}
    if ours := [name for name in OURS if name in args.only]:
        binary = programs.splitway_binary(args.binary)
        rows |= {name: contenders.ours(name, binary) for name in ours}

    cores = machine.claim_cores()
    results = {}
    with Scope() as scope:
        bench = Bench(
            cores, backends.start(scope, cores.load), reference, args.rounds, args.seconds
        )
        for name, contender in rows.items():
            report.progress(f"measuring {name}")
            results[name] = bench.measure(contender)

    print(
        f"CPU per request over nginx {reference.version}'s, which sets "
        f"{'no' if args.bare_nginx else 'the'} forwarded headers, on {machine.cpu_model()}.\n"
        f"One worker, HTTP/1.1 keep-alive, {wrk.CONNECTIONS} connections from wrk "
        f"{programs.version('wrk', '-v')}, 1 KiB answers, a 90/10 split.\n"
        f"Medians of {args.rounds} x {args.seconds} s. Memory is summed over a proxy's processes.\n"
    )
    report.table(
        ["Proxy", "Version", "Ratio", "Range", "µs/request", "nginx's", "Peak MB", "Split"],
        [_cells(rows[name], result) for name, result in results.items()],
    )
    for name, result in results.items():
        _print_verdicts(name, rows[name].label, result)


def _cells(contender: Contender, result: Measurement) -> list[str]:
    ratios = [each.ratio for each in result.rounds]
    return [
        contender.label,
        contender.version,
        f"{median(ratios):.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{median(each.contender for each in result.rounds):.1f}",
        f"{median(each.reference for each in result.rounds):.1f}",
        f"{result.peak_resident_bytes / 1e6:.1f}",
        f"{result.percent_to_a:.1f}/{100 - result.percent_to_a:.1f}",
    ]


def _print_verdicts(name: str, label: str, result: Measurement) -> None:
    ratio = median(each.ratio for each in result.rounds)
    megabytes = result.peak_resident_bytes / 1e6
    if name == CONTROL:
        if abs(ratio - 1) > MAX_CONTROL_ERROR:
            print(f"- The control reads {ratio:.2f}, not 1.00: this run is too noisy to trust.")
    elif result.missing_headers:
        print(f"- {label} did less work: it did not set {', '.join(result.missing_headers)}.")
    if name in OURS:
        report.target(
            f"{label}: CPU ratio at most {MAX_RATIO}", f"{ratio:.3f}", met=ratio <= MAX_RATIO
        )
        report.target(
            f"{label}: at most {MAX_RESIDENT_MB} MB resident",
            f"{megabytes:.1f} MB",
            met=megabytes <= MAX_RESIDENT_MB,
        )
