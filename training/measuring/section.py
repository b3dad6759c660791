"""Everything measured on one set of test rows, for the terminal, for JSON and for the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from training.examples import Scored
from training.measuring.analyses import HeatMap
from training.measuring.baselines import Comparison
from training.measuring.choosing import Choosing
from training.measuring.evaluation import Census, summarise


@dataclass(frozen=True)
class Section:
    title: str
    results: Sequence[Scored]
    comparison: Comparison
    heat_map: HeatMap | None = None
    census: Census | None = None
    choosing: Choosing | None = None

    @cached_property
    def figures(self) -> dict[str, float]:
        return summarise(self.results)

    @cached_property
    def scored(self) -> list[Scored]:
        """The likeliest first."""
        scored = [result for result in self.results if result.verdict.status == "scored"]
        return sorted(scored, key=lambda result: -(result.verdict.probability or 0))

    @property
    def routed(self) -> dict[str, float]:
        """The share of the rows that each skill took."""
        counts = Counter(result.verdict.skill for result in self.results)
        return {name: round(n / len(self.results), 4) for name, n in counts.most_common() if name}

    def as_json(self) -> dict[str, Any]:
        sampled = {"error_types": self.census, "choosing": self.choosing}
        return {
            **self.figures,
            "skills": self.routed,
            "baselines": asdict(self.comparison)["results"],
            **{name: asdict(part) for name, part in sampled.items() if part},
        }
