"""What the webhook costs, and how long Helm waits for a release (about 8 minutes; needs root)."""

import json
import os
import statistics
import subprocess
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import BenchError, arguments, programs, report
from harness.ingress import api
from harness.process import Scope

MOST_ADDED_MS = 10
HELM_SECONDS = 300
START_UP = "15s"
REPLICAS = 4
RATE = 30
# Each release, its Helm and whether it has a rollout.
RELEASES = (("three", "helm3", True), ("four", "helm", True), ("plain", "helm3", False))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--pods", type=arguments.positive, default=1000)


def run(args: Namespace) -> None:
    binary = programs.splitway_binary(args.binary)
    if not api.is_running():
        programs.install(["helm3", "h2load"])
        api.run_again_in_cluster(binary, "--node")
    with Scope() as scope, ThreadPoolExecutor(len(RELEASES)) as pool:
        directory = scope.directory()
        address = _install(binary, directory)
        list(pool.map(partial(_upgrade, directory, "v1"), RELEASES))
        report.progress("creating pods")
        plain, gated = _creations(args.pods)

        report.progress("releasing")
        for name, _, _ in RELEASES:
            load = ["--h1", f"--clients={RATE}", "--rps=1", f"--duration={2 * HELM_SECONDS}"]
            host = f"--header=:authority: {name}.test"
            scope.start(
                name, tuple(os.sched_getaffinity(0)), "h2load", *load, host, f"http://{address}"
            )
        upgrades = list(pool.map(partial(_upgrade, directory, "v2"), RELEASES))
        ways_back = [_undo(name) for name, _, _ in RELEASES]

        _kubectl("scale", "deployment", "splitway", "--namespace=splitway", "--replicas=0")
        _kubectl("wait", "--for=delete", "pods", "--all", "--namespace=splitway", "--timeout=2m")
        _, dead = _creations(args.pods // 10 + 2, is_gated=False)

    print("A pod's creation as a dry run, in milliseconds.\n")
    kinds = {"Not sent to the webhook": plain, "Gated": gated, "With no replica running": dead}
    rows = [[kind, *(f"{time:.1f}" for time in _spread(all))] for kind, all in kinds.items()]
    report.table(["Pod", "Median", "p99"], rows)
    print(f"{REPLICAS} pods that listen after {START_UP}, at {RATE} requests a second.\n")
    rows = [
        [
            programs.version(helm, "version"),
            "Yes" if judged else "No",
            f"{up:.0f} s",
            f"{back:.0f} s",
        ]
        for (_, helm, judged), up, back in zip(RELEASES, upgrades, ways_back, strict=True)
    ]
    report.table(["Helm", "Rollout", "`upgrade --atomic`", "`kubectl rollout undo`"], rows)
    added = statistics.median(gated) - statistics.median(plain)
    report.target(f"At most {MOST_ADDED_MS} ms more", f"{added:.1f}", met=added <= MOST_ADDED_MS)
    slowest = max(upgrades)
    report.target(f"Within {HELM_SECONDS} s", f"{slowest:.0f}", met=slowest <= HELM_SECONDS)


def _kubectl(*words: str) -> str:
    return programs.output(["kubectl", *words])


def _install(binary: Path, directory: Path) -> str:
    """Returns the address of the chart's Service."""
    script = 'docker/collect "$1" "$2" && tests/node/image splitway:0.1.0 "$2" <docker/Dockerfile'
    programs.output(["sh", "-c", script, "sh", str(binary), str(directory / "rootfs")])
    programs.output(["tests/node/shop", str(directory), START_UP])
    place = ["--namespace=splitway", "--create-namespace", "--wait"]
    chart = ["splitway", "config/helm/splitway", "--set=workloads.enabled=true"]
    programs.output(["helm", "install", *chart, *place])
    query = "--output=jsonpath={.spec.clusterIP}"
    return _kubectl("get", "service", "splitway", "--namespace=splitway", query)


def _upgrade(directory: Path, tag: str, release: tuple[str, str, bool]) -> float:
    """Returns the seconds that Helm took."""
    name, helm, is_judged = release
    hosts = [{"host": f"{name}.test", "paths": [{"path": "/", "pathType": "Prefix"}]}]
    values = {
        "fullnameOverride": name,
        "replicaCount": REPLICAS,
        "image": {"repository": "shop", "tag": tag},
        "ingress": {"enabled": True, "className": "splitway", "hosts": hosts},
        "rollout": is_judged,
    }
    command = [helm, "upgrade", "--install", "--atomic", name, f"{directory}/shop", "--values=-"]
    start = time.monotonic()
    ended = subprocess.run(
        command, input=json.dumps(values), text=True, capture_output=True, check=False
    )
    if ended.returncode:
        raise BenchError(f"{helm}, {tag}: {ended.stderr}")
    return time.monotonic() - start


def _undo(name: str) -> float:
    start = time.monotonic()
    _kubectl("rollout", "undo", "deployment", name)
    _kubectl("rollout", "status", "deployment", name)
    return time.monotonic() - start


def _creations(count: int, *, is_gated: bool = True) -> tuple[list[float], list[float]]:
    """Times in turn a pod that the webhook is not sent, and one of a Deployment's next revision."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "three-next", "uid": "0"}
    times: tuple[list[float], list[float]] = ([], [])
    with api.Api() as server:
        for _ in range(count):
            for labels, taken in zip(({}, {"pod-template-hash": "next"}), times, strict=True):
                metadata = {"name": "trial", "namespace": "default", "labels": labels}
                pod = {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": metadata | {"ownerReferences": [owner | {"controller": True}]},
                    "spec": {"containers": [{"name": "shop", "image": "shop:v2"}]},
                }
                start = time.monotonic()
                made = server.dry_run(pod)
                taken.append((time.monotonic() - start) * 1000)
                if ("readinessGates" in made["spec"]) != (is_gated and bool(labels)):
                    raise BenchError(f"a pod with the labels {labels} became {made['spec']}")
    return times


def _spread(times: list[float]) -> tuple[float, float]:
    return statistics.median(times), statistics.quantiles(times, n=100)[-1]
