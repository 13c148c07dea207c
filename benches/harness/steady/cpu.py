"""The ratio of `compare`, for Splitway and the control."""

from harness import backends, compare, contenders
from harness.cases import CASES
from harness.compare import verdicts
from harness.pair import Bench, Measurement
from harness.process import Scope
from harness.steady.rig import Figure, Rig

# Looser than the target of `compare`, since a miss fails this run and noise must not.
MAX_RATIO = 1.05


def measure(rig: Rig) -> list[Figure]:
    nginx = contenders.peer(contenders.CONTROL)
    case = CASES["plain"]
    figures = []
    with Scope() as scope:
        behind = backends.start(scope, rig.cores.load)
        bench = Bench(rig.cores, behind, nginx, compare.ROUNDS, compare.SECONDS)
        for name in contenders.OURS:
            contender = contenders.ours(name, rig.binary)
            result = bench.measure(case, contender, contenders.job_of(name, case.job), case.job)
            figures.append(
                Figure(
                    f"CPU per request over nginx's: {contender.label}",
                    _describe(result),
                    f"At most {MAX_RATIO}",
                    result.cost.median <= MAX_RATIO and not result.missing_headers,
                )
            )
        control = bench.measure(case, nginx, case.job, case.job)
    return [
        *figures,
        Figure(
            "nginx against itself (control)",
            _describe(control),
            f"Within {verdicts.MAX_CONTROL_ERROR} of 1",
            abs(control.cost.median - 1) <= verdicts.MAX_CONTROL_ERROR,
        ),
    ]


def _describe(result: Measurement) -> str:
    missing = "".join(f"; did not set {header}" for header in result.missing_headers)
    return f"{result.cost.median:.3f} ({result.cost.range}){missing}"
