"""Everything measured on one set of test rows, for the terminal, for JSON and for the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from training.analysis.baselines import Comparison
from training.analysis.heat_map import HeatMap
from training.analysis.study import compare_scored
from training.collect import Collector
from training.evaluation import Scored, summarise
from training.resampling import choosing
from training.resampling.choosing import Choosing
from training.resampling.error_types import Census, Tried, census
from training.settings import Asking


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


def by_source(
    collector: Collector,
    results: Sequence[Scored],
    tried: Sequence[Tried],
    candidates: int | None,
    asking: Asking,
    ask_model: bool,
) -> list[Section]:
    """One section for each source and, where there are several, a last one for all."""
    names = list(dict.fromkeys(result.example.question.source for result in results))
    parts = [(name, [name]) for name in names] + [("All sources", names)] * (len(names) > 1)
    sections = []
    for title, sources in parts:
        own = [result for result in results if result.example.question.source in sources]
        own_tried = [each for each in tried if each.greedy.example.question.source in sources]
        comparison = compare_scored(collector, own, asking, ask_model=ask_model)
        types = census(own_tried) if own_tried else None
        chosen = choosing.compare(own_tried, candidates) if own_tried and candidates else None
        sections.append(Section(title, own, comparison, census=types, choosing=chosen))
    return sections
