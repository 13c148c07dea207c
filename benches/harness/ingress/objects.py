"""What the cluster is filled with."""

import base64
import os
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any

from harness.ingress.api import Object

# Each variant's pods listen on a port of their own, by which an answer tells its variant.
PORTS = {"a": 8001, "b": 8002}
FIRST_POD = IPv4Address("10.244.1.0")
MOST_SITES = 30_000
SITES_PER_NAMESPACE = 50
UNRELATED_BYTES = 100_000


def _object(version: str, kind: str, metadata: Object, **fields: Any) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


LEASE = _object("coordination.k8s.io/v1", "Lease", {"namespace": "default", "name": "splitway"})


def ingress_class(controller: str) -> Object:
    spec = {"controller": controller}
    return _object("networking.k8s.io/v1", "IngressClass", {"name": "bench"}, spec=spec)


def namespace(name: str) -> Object:
    return _object("v1", "Namespace", {"name": name})


@dataclass(frozen=True)
class Site:
    """An Ingress with a host of its own, split between two Services of one pod each."""

    number: int

    @property
    def name(self) -> str:
        return f"shop-{self.number}"

    @property
    def namespace(self) -> str:
        return f"team-{self.number // SITES_PER_NAMESPACE}"

    @property
    def host(self) -> str:
        return f"{self.name}.example.com"

    def services(self) -> list[Object]:
        items = []
        for offset, (variant, port) in enumerate(PORTS.items()):
            name, pod = f"{self.name}-{variant}", FIRST_POD + 2 * self.number + offset
            # Headless, since allocating addresses would make filling the cluster much slower.
            spec = {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]}
            items += [
                _object("v1", "Service", self._metadata(name), spec=spec),
                _object(
                    "discovery.k8s.io/v1",
                    "EndpointSlice",
                    self._metadata(name, labels={"kubernetes.io/service-name": name}),
                    addressType="IPv4",
                    ports=[{"name": "http", "port": port}],
                    endpoints=[{"addresses": [str(pod)], "conditions": {"ready": True}}],
                ),
            ]
        return items

    @property
    def weights_key(self) -> str:
        return self.name

    def route(self, *, b: int = 1) -> Object:
        """The object that sends `b` percent to that variant."""
        return self.ingress(b=b)

    def ingress(self, *, b: int = 1, backend: str = "a") -> Object:
        service = {"name": f"{self.name}-{backend}", "port": {"number": 80}}
        path = {"path": "/", "pathType": "Prefix", "backend": {"service": service}}
        rule = {"host": self.host, "http": {"paths": [path]}}
        return _object(
            "networking.k8s.io/v1",
            "Ingress",
            self._metadata(self.name, annotations={"splitway.io/split": self._split(b)}),
            spec={"ingressClassName": "bench", "rules": [rule]},
        )

    def weights(self, *, b: int) -> Object:
        metadata = self._metadata("weights", labels={"splitway.io/weights": "true"})
        return _object("v1", "ConfigMap", metadata, data={self.weights_key: self._split(b)})

    def _split(self, b: int) -> str:
        return f"{self.name}-a={100 - b}, {self.name}-b={b}"

    def _metadata(self, name: str, **more: Object) -> Object:
        return {"namespace": self.namespace, "name": name, **more}


def unrelated(sites: list[Site]) -> list[Object]:
    """Beside each site: a TLS Secret, an opaque one and a ConfigMap that nothing refers to."""
    data = base64.b64encode(os.urandom(UNRELATED_BYTES)).decode()
    kinds: dict[str, tuple[str, Object]] = {
        "tls": ("Secret", {"type": "kubernetes.io/tls", "data": {"tls.crt": data, "tls.key": ""}}),
        "opaque": ("Secret", {"data": {"blob": data}}),
        "files": ("ConfigMap", {"binaryData": {"blob": data}}),
    }
    return [
        _object("v1", kind, {"namespace": site.namespace, "name": f"{site.name}-{end}"}, **fields)
        for site in sites
        for end, (kind, fields) in kinds.items()
    ]
