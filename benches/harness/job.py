"""What a proxy is set up to do, in terms that each of them can be configured from."""

from dataclasses import dataclass

# Holds a visitor's id.
COOKIE = "splitway"


@dataclass(frozen=True)
class Job:
    tls: bool = False
    http2: bool = False
    # Buffers that suit answers of 1 MiB.
    large: bool = False
    # Without it, everything goes to backend `a`.
    split: bool = True
    sticky: bool = False
    # Splitway's split is that of a running rollout, or of an experiment. No peer has either.
    rollout: bool = False
    experiment: bool = False
    routes: int = 1
    workers: int = 1

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    def other_hosts(self) -> list[str]:
        """Those of the routes that get no load."""
        return [f"site-{number}.example.com" for number in range(1, self.routes)]


PLAIN = Job()
