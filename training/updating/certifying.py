"""Certifies error rates for every part of a probe that enough unseen rows reach."""

from collections.abc import Mapping, Sequence

from app.errors import UserError
from probes.card import SkillCard
from probes.probe import Probe
from training.examples import Outcome
from training.fitting.certificates import FEWEST_ROWS, certified
from training.progress import warn


def recertified(probe: Probe, outcomes: Mapping[str, Sequence[Outcome]]) -> tuple[Probe, list[str]]:
    """Also returns the names of those parts. A tenth of a part's rows place its thresholds."""
    changes, short = {}, []
    for name, card in probe.measured.items():
        own = outcomes.get(name, ())
        placing = [each.probability for each in own if each.group % 10 == 0]
        if isinstance(card, SkillCard) and card.target != "correctness":
            short.append(f"{name} predicts consistency, which certifies no error rate")
        elif len(own) < FEWEST_ROWS or not placing:
            short.append(f"{name} scored {len(own)}")
        else:
            changes[name] = {
                "decodings": certified(card, [o for o in own if o.group % 10], placing)
            }
    needed = f"A skill needs {FEWEST_ROWS} rows that it scores: {'; '.join(short)}."
    if not changes:
        raise UserError(f"Nothing can be certified. {needed}")
    if short:
        warn(f"Some skills are not certified by these rows. {needed}")
    return probe.with_cards(changes), list(changes)
