"""Edits, start-up and memory with thousands of Ingresses, beside Traefik (about 2 minutes)."""

from argparse import ArgumentParser, Namespace

from harness import machine, programs, report
from harness.ingress import api, options, pods, results
from harness.ingress.measure import Cluster
from harness.process import Scope

WORDS = results.Words("Ingress", "Ingresses", edit="Annotation")


def add_arguments(parser: ArgumentParser) -> None:
    options.add(parser, sizes="500,2000,5000")


def run(args: Namespace) -> None:
    binary = programs.splitway_binary(args.binary)
    if not api.is_running():
        if not args.only_splitway:
            programs.install(["traefik"])
        api.run_again_in_cluster(binary)

    api.stop_controller_manager()
    cluster = Cluster(machine.claim_cores().proxy, binary, args.starts)
    ours, theirs, unrelated = [], None, []
    with Scope() as scope:
        pods.start(scope)
        for size in args.sizes:
            report.progress(f"creating {size:,} Ingresses")
            cluster.grow(size)
            report.progress("measuring Splitway")
            ours.append(cluster.splitway())
        if not args.only_splitway:
            report.progress("measuring Traefik")
            theirs = cluster.traefik()
            report.progress("adding unrelated Secrets and ConfigMaps")
            unrelated = results.unrelated(cluster.unrelated())

    peer = f"; Traefik {programs.version('traefik', 'version')}" if theirs else ""
    print(
        f"{machine.cpu_model()}{peer}. Each Ingress has its own host, two Services of one pod,"
        " and a split. The controller runs on one core, which it shares with the control plane,"
        " and writes no status address.\n"
    )
    results.show(WORDS, ours, theirs, unrelated)
