"""One Gateway, and the Ingress benchmark's sites as its HTTPRoutes."""

from harness.ingress.api import Object
from harness.ingress.objects import Site

VERSION = "gateway.networking.k8s.io/v1"

CLASS: Object = {
    "apiVersion": VERSION,
    "kind": "GatewayClass",
    "metadata": {"name": "bench"},
    "spec": {"controllerName": "splitway.io/gateway-controller"},
}
_LISTENER = {
    "name": "http",
    "protocol": "HTTP",
    "port": 80,
    "allowedRoutes": {"namespaces": {"from": "All"}},
}
GATEWAY: Object = {
    "apiVersion": VERSION,
    "kind": "Gateway",
    "metadata": {"namespace": "default", "name": "bench"},
    "spec": {"gatewayClassName": "bench", "listeners": [_LISTENER]},
}


class RouteSite(Site):
    """An HTTPRoute with a host of its own, and two weighted Services of one pod each."""

    @property
    def weights_key(self) -> str:
        return f"httproute.{self.name}"

    def route(self, *, b: int = 1) -> Object:
        backends = [
            {"name": f"{self.name}-{variant}", "port": 80, "weight": weight}
            for variant, weight in (("a", 100 - b), ("b", b))
        ]
        return {
            "apiVersion": VERSION,
            "kind": "HTTPRoute",
            "metadata": self._metadata(self.name),
            "spec": {
                "parentRefs": [GATEWAY["metadata"]],
                "hostnames": [self.host],
                "rules": [{"backendRefs": backends}],
            },
        }
