"""The analyses as plain tables, for the terminal."""

from collections.abc import Sequence

from training import summary
from training.analysis.baselines import Comparison
from training.analysis.heat_map import HeatMap
from training.analysis.section import Section
from training.analysis.transfer import Table, Transfer
from training.resampling.choosing import ALL, Choosing
from training.resampling.error_types import SUBTYPES, Census


def section_lines(section: Section) -> str:
    routed = ", ".join(f"{name} {share:.1%}" for name, share in section.routed.items())
    parts = [
        f"{summary.lines(section.title, section.figures)}\n  {'By skill':<30}{routed or 'none'}",
        comparison_lines(section.title, section.comparison),
    ]
    if section.census:
        parts.append(_census_lines(section.census))
    if section.choosing:
        parts.append(_choosing_lines(section.choosing))
    return "\n\n".join(parts)


def comparison_lines(title: str, comparison: Comparison) -> str:
    if not comparison.results:
        return f"{title}: baselines need both right and wrong replies among those scored."
    rows = [(r.method, f"{r.auc:.3f}", f"{r.low:.3f} to {r.high:.3f}") for r in comparison.results]
    heading = f"{title}: every method on the same {comparison.rows:,} rows"
    return "\n".join([_table(heading, [("", "AUC", "95% interval"), *rows]), *comparison.notes])


def heat_map_lines(title: str, heat: HeatMap) -> str:
    rows = [(str(layer), *(f"{area:.3f}" for area in row)) for layer, row in enumerate(heat.auc)]
    heading = f"{title}: AUC from the {heat.tap} output, cross-validated on {heat.rows:,} rows"
    return _table(heading, [("layer", *heat.tokens), *rows])


def transfer_lines(matrix: Transfer) -> str:
    def table(heading: str, values: Table, form: str) -> str:
        cells = [["-" if value is None else format(value, form) for value in row] for row in values]
        rows = [(name, *row) for name, row in zip(matrix.trained_on, cells, strict=True)]
        return _table(heading, [("trained on \\ tested on", *matrix.tested_on), *rows])

    raw = table(f"AUC at {matrix.tap}, the answer's last token", matrix.auc, ".3f")
    margins = table("Less the lowest logit in the span", matrix.over_lowest_logit, "+.3f")
    return f"{raw}\n\n{margins}"


def _census_lines(census: Census) -> str:
    rows = [(f"{name}: {SUBTYPES[name]}", f"{share:.1%}") for name, share in census.shares.items()]
    rows += [(f"AUC, {name}", f"{area:.3f}") for name, area in census.auc.items()]
    return _table(f"Error types, from {census.samples} samples a question", rows)


def _choosing_lines(choosing: Choosing) -> str:
    rows = [
        (group, str(choosing.questions[group]), *(f"{share:.1%}" for share in shares.values()))
        for group, shares in choosing.accuracy.items()
    ]
    heading = f"Accuracy of choosing among {choosing.candidates} candidates"
    table = _table(heading, [("error type", "questions", *choosing.accuracy[ALL]), *rows])
    if choosing.ece is None:
        return table
    return (
        f"{table}\nECE of the probe's choices: {choosing.ece:.3f}  "
        f"(chance alone gives up to {choosing.ece_by_chance:.3f})"
    )


def _table(heading: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(["", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in rows
    )
    return "\n".join([heading, *lines])
