"""Measures details of a topic that the `knowledge` heads never learnt from, through a server.

    python -m benchmarks.left_out DATA [--model NAME] [--limit N]

For each table in turn, the bundled probe's heads are fitted again without it, or any example
that speaks of its topic. The detail tagger and the TriviaQA head, which is one input, are kept.
"""

import argparse
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from app.engine.checkpoint import open_checkpoint
from app.engine.settings import DEFAULT_MODEL, EngineSettings
from app.scoring.lookup import load_detector
from benchmarks import claims
from benchmarks.servers import serving
from probes import folder
from probes.probe import Probe
from training.claim_data.closed_book import closed_book
from training.claim_data.given import given
from training.claim_data.subjects import read_tables, table_examples
from training.collecting.annotating import mark, pose_examples
from training.collecting.collector import collecting
from training.data.sources import load
from training.examples import Example
from training.fitting.claims import fit_basis
from training.grading.judge.settings import JudgeSettings
from training.settings import DEFAULT_SKILL, PromptSettings

MARKED = Path(__file__).parents[1] / "probes" / "bundled" / "marked"
MATERIAL, SUBJECTS = 0.1, 240  # Less than the bundled heads had, to save time.
SPOKEN_OF = {
    "people": r"born|birth|died|death|biograph|who (?:was|is)",
    "films": r"film|movie|direct(?:ed|or)|starr|actor|actress",
    "books": r"book|novel|author|wrote|written|publi(?:shed|cation)",
}


def refitted(model: str, facts: Path) -> dict[str, Probe]:
    """The model's probe, by the table that it has been fitted without."""
    checkpoint = open_checkpoint(EngineSettings(model))
    detector = load_detector(checkpoint)
    own = load(str(MARKED / f"{model.rpartition('/')[2]}.train.jsonl.gz"))
    claim_examples = [
        *closed_book(MATERIAL),
        *given(own, None, judged=False),
        *table_examples(facts, SUBJECTS),
    ]
    claim_examples = [
        each for each in claim_examples if each.has_verdicts and each.prompt_class == "knowledge"
    ]
    with collecting(checkpoint) as collector:
        posed = pose_examples(collector, claim_examples, PromptSettings())
        marked = mark(collector, posed, detector.taps, JudgeSettings(), "Claim examples")
        return {table: without(table, facts, detector.probe, marked) for table in claims.WAYS}


def without(table: str, facts: Path, probe: Probe, marked: Sequence[Example]) -> Probe:
    names = {each["name"] for each in read_tables(facts, "train")[table]}
    spoken_of = re.compile(rf"\b(?:{SPOKEN_OF[table]})", re.IGNORECASE)
    kept = [
        each
        for each in marked
        if each.question.row.group not in names
        and not spoken_of.search(f"{each.question.row.question} {each.reply.content}")
    ]
    print(f"Without {table}, {len(kept):,} of {len(marked):,} examples are left.", flush=True)
    assert probe.claims
    taps = list(dict.fromkeys(probe.bases["knowledge"].claim.taps))
    fitted = fit_basis(
        "knowledge", kept, probe.claims.detail_tagger, taps, probe.skills[DEFAULT_SKILL]
    )
    if fitted is None:
        raise SystemExit("Those are too few to learn from.")
    independence = probe.bases["knowledge"].card.independence
    return probe.with_bases({"knowledge": fitted.served.with_card(independence=independence)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--limit", type=int, default=501)
    asked = parser.parse_args(namespace=argparse.Namespace(only=()))
    rows, choices = list(claims.subjects(asked)), []
    for table, probe in refitted(asked.model, asked.data / "facts").items():
        with tempfile.TemporaryDirectory() as out:
            folder.save(probe, Path(out))
            with serving("--model", asked.model, "--probe", out) as http:
                choices += claims.described(http, tuple(r for own, _, r in rows if own == table))
    claims.report(rows, choices)


if __name__ == "__main__":
    main()
