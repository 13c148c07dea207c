"""Edits, start-up and memory with thousands of HTTPRoutes on one Gateway."""

import os
import subprocess
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from harness import BenchError, machine, programs, report, usage
from harness.client import Server
from harness.gateway import objects
from harness.ingress import api, controllers, options, pods, results
from harness.ingress.controllers import PATIENCE_SECONDS, Controller
from harness.ingress.measure import Cluster
from harness.process import Scope

WORDS = results.Words("HTTPRoute", "HTTPRoutes", edit="`backendRefs`")
CRDS_VARIABLE = "GATEWAY_CRDS"
CRDS = ["gatewayclasses", "gateways", "grpcroutes", "httproutes", "referencegrants"]
# No kube-proxy runs, so requests go straight to the target port. It is the only one on offer.
PORT = 20000


def add_arguments(parser: ArgumentParser) -> None:
    options.add(parser, sizes="5000")


def run(args: Namespace) -> None:
    binary = programs.splitway_binary(args.binary)
    if not api.is_running():
        os.environ[CRDS_VARIABLE] = programs.gateway_crds()
        api.run_again_in_cluster(binary)

    api.stop_controller_manager()
    _create_gateway()
    cluster = Cluster(machine.claim_cores().proxy, binary, args.starts, objects.RouteSite, _launch)
    ours = []
    with Scope() as scope:
        pods.start(scope)
        for size in args.sizes:
            report.progress(f"creating {size:,} HTTPRoutes")
            added = size - len(cluster.sites)
            cluster.grow(size)
            report.progress("waiting for their statuses")
            seconds, peak = _write_statuses(cluster)
            report.progress("measuring Splitway")
            ours.append(cluster.splitway())

    print(
        f"{machine.cpu_model()}. Each HTTPRoute has its own host and two weighted Services of one"
        " pod, and all are on one Gateway. Splitway runs on one core, which it shares with the"
        f" control plane. A first start wrote the status of {added:,} routes in {seconds:.1f} s,"
        " and the table is of later starts.\n"
    )
    results.show(WORDS, ours, None, [results.peak("The peak of that first start", peak)])


def _create_gateway() -> None:
    directory = Path(os.environ[CRDS_VARIABLE])
    files = ",".join(str(directory / f"gateway.networking.k8s.io_{name}.yaml") for name in CRDS)
    for words in (
        ["create", "--validate=false", f"--filename={files}"],
        ["wait", "--for=condition=Established", "crd", "--all"],
    ):
        if subprocess.run(["kubectl", *words], stdout=subprocess.DEVNULL, check=False).returncode:
            raise BenchError("the Gateway API's CRDs cannot be installed")
    api.create_all([objects.CLASS, objects.GATEWAY])


def _launch(scope: Scope, core: int, binary: Path) -> Controller:
    flags = ["--gateway-service-type=ClusterIP", f"--gateway-ports={PORT}-{PORT}"]
    proxy = controllers.start_splitway(scope, core, binary, *flags)
    return replace(proxy, http=Server(proxy.http.process, PORT))


def _write_statuses(cluster: Cluster) -> tuple[float, int]:
    """The seconds and the peak memory of a start that leaves no writes to compete with edits."""
    with Scope() as scope, api.Api() as client:
        proxy = _launch(scope, cluster.core, cluster.binary)
        # A sample, since reading them all would slow the writes. Namespaces sort as text.
        sites = sorted(cluster.sites, key=lambda site: (site.namespace, site.name))
        for site in sites[:: -max(len(sites) // 100, 1)]:
            deadline = time.monotonic() + 3 * PATIENCE_SECONDS
            while not client.get(site.route()).get("status", {}).get("parents"):
                if time.monotonic() > deadline or not proxy.http.process.running():
                    raise proxy.http.process.failure(f"{site.name} never got a status")
                time.sleep(0.1)
        return time.monotonic() - proxy.started, usage.peak_resident_bytes(proxy.http.process)
