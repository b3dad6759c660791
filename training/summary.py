"""A probe's figures as a few lines for the terminal."""

from collections.abc import Mapping

from probes.card import GREEDY, SkillCard


def of_skill(name: str, card: SkillCard) -> str:
    judged = " (right means consistent)" if card.target == "consistency" else ""
    return "\n".join(
        [lines(f"{name}, on held-out rows{judged}", card.metrics), *certificates(card)]
    )


def of_error_types(name: str, card: SkillCard) -> str:
    rows = _error_types(card.metrics) or {"Error types": "none has examples enough"}
    return _table(f"{name}, on held-out rows", rows)


def certificates(card: SkillCard) -> list[str]:
    return [
        f"  {f'Certified: errors under {each.error_rate:.0%}':<30}"
        f"from {each.threshold:.3f} up, which is {each.coverage:.0%} of scored replies"
        for each in card.decodings[GREEDY].certificates
    ]


def lines(title: str, figures: Mapping[str, float]) -> str:
    def auc(name: str) -> str:
        return "{:.3f}  (95% interval {:.3f} to {:.3f})".format(
            *(figures[name + end] for end in ("", "_low", "_high"))
        )

    rows = {
        "Rows": f"{figures['rows']:,.0f}, {figures.get('accuracy', 0):.1%} answered right",
        "Scored": f"{figures.get('scored_share', 0):.1%} of replies, "
        f"{figures.get('scored_share_of_non_refusals', 0):.1%} of those that are not refusals",
    }
    if "out_of_scope_share" in figures:
        rows["Out of scope"] = f"{figures['out_of_scope_share']:.1%}"
    if "auc" in figures:
        rows["AUC, probe"] = auc("auc")
        rows["AUC, lowest log-probability"] = auc("lowest_logprob_auc")
    else:
        rows["AUC"] = "none: it takes both right and wrong replies among those scored"
    if "ece" in figures:
        rows["Calibration error (ECE)"] = (
            f"{figures['ece']:.3f}  (chance alone gives up to {figures['ece_by_chance']:.3f})"
        )
    if "span_overlap" in figures:
        rows["Span, on right answers"] = (
            f"overlaps the gold answer in {figures['span_overlap']:.1%}, "
            f"token F1 {figures['span_f1']:.3f}"
        )
    return _table(title, rows | _error_types(figures))


def _error_types(figures: Mapping[str, float]) -> dict[str, str]:
    return {
        f"AUC, {name.removesuffix('_auc')}": f"{value:.3f}"
        for name, value in figures.items()
        if name.endswith("_auc") and name != "lowest_logprob_auc"
    }


def _table(title: str, rows: Mapping[str, str]) -> str:
    return "\n".join([title, *(f"  {name:<30}{value}" for name, value in rows.items())])
