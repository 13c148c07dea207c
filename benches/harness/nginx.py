"""Runs nginx with one worker, as the backends or as a proxy."""

import grp
import os
import pwd

from harness.process import Process, Scope

UNLIMITED_REQUESTS = "keepalive_requests 2000000000;"


def start(scope: Scope, name: str, core: int, http: str, *, clients: int = 0) -> Process:
    """`clients` makes room for that many connections more than the load needs."""
    directory = scope.directory()
    config = directory / "nginx.conf"
    config.write_text(f"""
        {_user()}
        daemon off;
        worker_processes 1;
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
    return scope.start(name, core, "nginx", "-p", directory, "-c", config, "-e", "stderr")


def _user() -> str:
    # As root, nginx looks for a group called nobody, which Debian does not have.
    if os.geteuid() != 0:
        return ""
    return f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};"
