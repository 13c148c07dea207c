"""Runs nginx as the backends or as a proxy."""

import grp
import os
import pwd

from harness.process import Cpus, Process, Scope

UNLIMITED_REQUESTS = "keepalive_requests 2000000000;"


def start(
    scope: Scope,
    name: str,
    cpus: Cpus,
    http: str,
    *,
    clients: int = 0,
    workers: int = 1,
    program: str = "nginx",
) -> Process:
    """`clients` makes room for that many connections more than the load needs."""
    directory = scope.directory()
    config = directory / "nginx.conf"
    config.write_text(f"""
        {_user()}
        daemon off;
        worker_processes {workers};
        pid nginx.pid;
        error_log stderr warn;
        events {{ worker_connections {1024 + clients}; }}
        http {{
            access_log off;
            {UNLIMITED_REQUESTS}
            client_body_temp_path temp;
            proxy_temp_path temp;
            fastcgi_temp_path temp;
            scgi_temp_path temp;
            uwsgi_temp_path temp;
            {http}
        }}
    """)
    return scope.start(name, cpus, program, "-p", directory, "-c", config, "-e", "stderr")


def _user() -> str:
    # As root, nginx looks for a group called nobody, which Debian does not have.
    if os.geteuid() != 0:
        return ""
    return f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};"
