"""The ratio of `compare`, for Splitway and the control."""

from statistics import median

from harness import backends, compare, contenders
from harness.pair import Bench, Measurement
from harness.process import Scope
from harness.steady.rig import Figure, Rig


def measure(rig: Rig) -> list[Figure]:
    nginx = contenders.peer(contenders.CONTROL, bare_nginx=False)
    figures = []
    with Scope() as scope:
        behind = backends.start(scope, rig.cores.load)
        bench = Bench(rig.cores, behind, nginx, compare.ROUNDS, compare.SECONDS)
        for name in contenders.OURS:
            contender = contenders.ours(name, rig.binary)
            result = bench.measure(contender)
            figures.append(
                Figure(
                    f"CPU per request over nginx's: {contender.label}",
                    _describe(result),
                    f"At most {compare.MAX_RATIO}",
                    _ratio(result) <= compare.MAX_RATIO and not result.missing_headers,
                )
            )
        control = bench.measure(nginx)
    return [
        *figures,
        Figure(
            nginx.label,
            _describe(control),
            f"Within {compare.MAX_CONTROL_ERROR} of 1",
            abs(_ratio(control) - 1) <= compare.MAX_CONTROL_ERROR,
        ),
    ]


def _ratio(result: Measurement) -> float:
    return median(each.ratio for each in result.rounds)


def _describe(result: Measurement) -> str:
    ratios = [each.ratio for each in result.rounds]
    missing = "".join(f"; did not set {header}" for header in result.missing_headers)
    return f"{_ratio(result):.3f} ({min(ratios):.2f} to {max(ratios):.2f}){missing}"
