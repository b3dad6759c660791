"""The rules against people's labels, on the half of the questions that no rule was written from."""

from pathlib import Path

import pytest

from benchmarks.grader import is_held_out, read_spans, read_verdicts, span_overlap
from training.grading.grader import is_correct

CHECKS = Path(__file__).parents[4] / "shared" / "data" / "checks"

pytestmark = pytest.mark.skipif(not CHECKS.is_dir(), reason="../shared/data is absent")


@pytest.mark.parametrize(("name", "least"), [("triviaqa", 0.945), ("nq", 0.875)])
def test_verdicts_agree_with_peoples(name, least):
    rows = list(filter(is_held_out, read_verdicts(CHECKS / f"verdicts.{name}.jsonl")))
    agreed = sum(is_correct(row, row.response) == row.correct for row in rows)
    assert agreed / len(rows) >= least


def test_spans_overlap_peoples():
    rows = list(filter(is_held_out, read_spans(CHECKS / "spans.jsonl")))
    assert sum(span_overlap(row) > 0 for row in rows) / len(rows) >= 0.95
