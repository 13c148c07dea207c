"""HAProxy with one thread."""

from harness.backends import WEIGHTS, Backends
from harness.client import HOST, PREFIX, Server, wait_until_ready
from harness.machine import LOOPBACK, free_port
from harness.process import Scope


def start(scope: Scope, core: int, backends: Backends) -> Server:
    port = free_port()
    servers = "\n".join(
        f"server {name} {address} weight {WEIGHTS[name]}"
        for name, address in backends.addresses.items()
    )
    config = scope.directory() / "haproxy.cfg"
    config.write_text(f"""
        global
            nbthread 1
            maxconn 1024
        defaults
            mode http
            timeout connect 5s
            timeout client 60s
            timeout server 60s
        frontend front
            bind {LOOPBACK}:{port}
            use_backend split if {{ hdr(host) -i {HOST} }} {{ path_beg {PREFIX}/ }}
        backend split
            balance roundrobin
            http-reuse always
            http-request set-header X-Forwarded-For %[src]
            http-request set-header X-Forwarded-Proto http
            http-request set-header X-Forwarded-Host %[req.hdr(host)]
            http-request set-header X-Forwarded-Port {port}
            http-request set-header X-Real-IP %[src]
            http-request set-header X-Request-ID %[uuid]
            {servers}
""")
    server = Server(scope.start("haproxy", core, "haproxy", "-db", "-f", config), port)
    wait_until_ready(server)
    return server
