"""Shows that a proxy does the work that it is being charged for."""

from collections.abc import Sequence

from harness import certificate, programs
from harness.backends import BODY_BYTES, ECHO_PATH, FORWARDED, LARGE_BYTES, LARGE_PATH, WEIGHTS
from harness.client import HOST, Answer, Client, Server
from harness.job import Job
from harness.machine import LOOPBACK

SAMPLES = 3000
LARGE_SAMPLES = 20
# Over five standard deviations of a fair 90/10 draw of that size.
TOLERANCE_PERCENT = 3


def does_job(server: Server, job: Job, cookies: Sequence[str]) -> float:
    """Returns the percentage that went to `a`."""
    with Client(server) as client:
        for host in job.other_hosts()[::100]:
            backend_of(server, client.get(headers={"Host": host}))
        for _ in range(LARGE_SAMPLES if job.large else 0):
            backend_of(server, client.get(LARGE_PATH), LARGE_BYTES)
        if not job.split:
            if any(backend_of(server, client.get()) != "a" for _ in range(200)):
                raise server.process.failure("split a route that has one backend")
            return 100
    return sticky_split(server, cookies) if job.sticky else split(server)


def backend_of(server: Server, answer: Answer, size: int = BODY_BYTES) -> str:
    name = answer.body[:1]
    if name not in WEIGHTS or answer.body != name * size:
        raise server.process.failure(f"not a backend's answer: {answer.body[:60]!r}")
    return name


def split(server: Server) -> float:
    """Returns the percentage that went to `a`."""
    with Client(server) as client:
        return _share(server, [backend_of(server, client.get()) for _ in range(SAMPLES)])


def sticky_split(server: Server, cookies: Sequence[str]) -> float:
    """Returns the percentage of visitors that went to `a`, and stayed there."""
    sample = cookies[:SAMPLES]
    with Client(server) as client:
        # In the same order again, round robin would pass too.
        first, second = (
            [backend_of(server, client.get(headers={"Cookie": cookie})) for cookie in order]
            for order in (sample, sample[::-1])
        )
    if first != second[::-1]:
        raise server.process.failure("the same cookie reached different backends")
    return _share(server, first)


def missing_headers(server: Server, job: Job) -> list[str]:
    seen = dict(zip(FORWARDED, _echo(server, job).splitlines(), strict=True))
    wanted = {"Host": HOST, "X-Forwarded-Proto": job.scheme}
    return [name for name, value in seen.items() if not value or value != wanted.get(name, value)]


def _echo(server: Server, job: Job) -> str:
    if job.http2:
        programs.install(["curl"])
        return programs.output(
            [
                *("curl", "--disable", "--silent", "--show-error", "--fail", "--http2"),
                *("--noproxy", "*", "--max-time", "5"),
                *("--cacert", str(certificate.of(HOST).chain)),
                *("--connect-to", f"::{LOOPBACK}:{server.port}", f"https://{HOST}{ECHO_PATH}"),
            ]
        )
    with Client(server) as client:
        return client.get(ECHO_PATH).body


def _share(server: Server, names: Sequence[str]) -> float:
    share = 100 * names.count("a") / len(names)
    if abs(share - WEIGHTS["a"]) > TOLERANCE_PERCENT:
        raise server.process.failure(f"sent {share:.1f}% to backend a, not {WEIGHTS['a']}%")
    return share
