"""Edits, start-up and memory with thousands of Ingresses, beside Traefik (about 2 minutes)."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from harness import machine, programs, report
from harness.arguments import positive
from harness.ingress import api, objects, pods, results
from harness.ingress.measure import Cluster
from harness.process import Scope


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default=[500, 2000, 5000],
        metavar="N,N",
        help="numbers of Ingresses; Traefik runs with the largest (default: 500,2000,5000)",
    )


def run(args: Namespace) -> None:
    binary = programs.splitway_binary(args.binary)
    if api.DIRECTORY_VARIABLE not in os.environ:
        # First, since nothing can be fetched from inside the cluster's network namespace.
        programs.install(["traefik"])
        wrapper = programs.REPOSITORY / "tests" / "cluster"
        again = programs.REPOSITORY / "benches" / "run"
        os.execv(wrapper, [str(wrapper), str(again), *sys.argv[1:], f"--binary={binary}"])

    api.stop_controller_manager()
    cluster = Cluster(machine.claim_cores().proxy, binary)
    with Scope() as scope:
        pods.start(scope)
        ours = []
        for size in args.sizes:
            report.progress(f"creating {size:,} Ingresses")
            cluster.grow(size)
            report.progress("measuring Splitway")
            ours.append(cluster.splitway())
        report.progress("measuring Traefik")
        theirs = cluster.traefik()
        report.progress("adding unrelated Secrets and ConfigMaps")
        unrelated = cluster.unrelated()

    print(
        f"{machine.cpu_model()}; Traefik {programs.version('traefik', 'version')}. Each Ingress has"
        " its own host, two Services of one pod, and a split. The controller runs on one core,"
        " which it shares with the control plane, and writes no status address.\n"
    )
    results.show(ours, theirs, unrelated)


def _sizes(text: str) -> list[int]:
    sizes = sorted(set(map(positive, text.split(","))))
    if sizes[-1] > objects.MOST_SITES:
        raise ArgumentTypeError(f"there are addresses for {objects.MOST_SITES} Ingresses at most")
    return sizes
