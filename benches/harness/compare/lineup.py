"""Who is compared with whom, and what a case adds to the summary."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness.contenders import Contender
from harness.figures import Ratio


@dataclass(frozen=True)
class Lineup:
    contenders: Mapping[str, Contender]
    reference: Contender
    # Otherwise the reference is another Splitway, and the targets do not apply.
    against_nginx: bool

    def without(self, name: str) -> "Lineup":
        return replace(self, contenders={n: c for n, c in self.contenders.items() if n != name})


@dataclass(frozen=True)
class Line:
    title: str
    ratios: Mapping[str, Ratio]
