"""Traefik, which sets the forwarded headers without being asked, and cannot make a request id."""

from harness.backends import WEIGHTS, Backends
from harness.client import HOST, PREFIX, Server, wait_until_ready
from harness.machine import LOOPBACK, free_port
from harness.process import Scope


def start(scope: Scope, core: int, backends: Backends, *, fast: bool) -> Server:
    """`fast` turns on the experimental fastProxy, which is cheaper than the default."""
    port = free_port()
    directory = scope.directory()
    servers = ", ".join(
        f'{{ url = "http://{address}", weight = {WEIGHTS[name]} }}'
        for name, address in backends.addresses.items()
    )
    routes = directory / "routes.toml"
    routes.write_text(f"""
        [http.routers.shop]
        rule = "Host(`{HOST}`) && PathPrefix(`{PREFIX}/`)"
        service = "split"

        [http.services.split.loadBalancer]
        servers = [{servers}]
    """)
    config = directory / "traefik.toml"
    config.write_text(f"""
        [global]
        checkNewVersion = false
        sendAnonymousUsage = false

        [entryPoints.web]
        address = "{LOOPBACK}:{port}"

        [serversTransport]
        maxIdleConnsPerHost = 256

        [providers.file]
        filename = "{routes}"
        watch = false

        {"[experimental.fastProxy]" if fast else ""}
    """)
    command = ("env", "GOMAXPROCS=1", "traefik", f"--configFile={config}")
    server = Server(scope.start("traefik", core, *command), port)
    wait_until_ready(server)
    return server
