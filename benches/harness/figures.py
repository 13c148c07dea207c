"""What a comparison finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Ratio:
    """A figure of a proxy and the same of its reference, round by round."""

    own: Sequence[float]
    reference: Sequence[float]

    @property
    def rounds(self) -> list[float]:
        return [own / other for own, other in zip(self.own, self.reference, strict=True)]

    @property
    def median(self) -> float:
        return median(self.rounds)

    @property
    def range(self) -> str:
        return f"{min(self.rounds):.2f} to {max(self.rounds):.2f}"

    def cells(self) -> list[str]:
        return [f"{self.median:.3f}", self.range]
