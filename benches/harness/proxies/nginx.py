"""nginx as a proxy: the reference."""

from harness import nginx
from harness.backends import WEIGHTS, Backends
from harness.client import HOST, PREFIX, Server, wait_until_ready
from harness.machine import LOOPBACK, free_port
from harness.process import Scope

FORWARDED = """
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header X-Forwarded-Port $server_port;
    proxy_set_header X-Real-IP $remote_addr;
    proxy_set_header X-Request-ID $request_id;
"""


def start(scope: Scope, core: int, backends: Backends, *, bare: bool, clients: int = 0) -> Server:
    port = free_port()
    servers = " ".join(
        f"server {address} weight={WEIGHTS[name]};" for name, address in backends.addresses.items()
    )
    http = f"""
        upstream split {{
            {servers}
            keepalive 256;
            {nginx.UNLIMITED_REQUESTS}
        }}
        server {{
            listen {LOOPBACK}:{port} default_server;
            return 404;
        }}
        server {{
            listen {LOOPBACK}:{port};
            server_name {HOST};
            location / {{ return 404; }}
            location {PREFIX}/ {{
                proxy_pass http://split;
                proxy_http_version 1.1;
                # Streams as Splitway and ingress-nginx do, and is a little cheaper.
                proxy_buffering off;
                proxy_set_header Connection "";
                {"" if bare else FORWARDED}
            }}
        }}
    """
    server = Server(nginx.start(scope, "nginx", core, http, clients=clients), port)
    wait_until_ready(server)
    return server
