"""The rules against the labels that they were tuned on: a guard against getting worse."""

from pathlib import Path

import pytest

from benchmarks.grader import read_spans, read_verdicts, span_overlap
from training.grading.grader import is_correct, is_unsure

CHECKS = Path(__file__).parents[4] / "shared" / "data" / "checks"

pytestmark = pytest.mark.skipif(not CHECKS.is_dir(), reason="../shared/data is absent")


@pytest.mark.parametrize(("name", "least"), [("triviaqa", 0.945), ("nq", 0.875)])
def test_verdicts_agree_with_peoples(name, least):
    rows = read_verdicts(CHECKS / f"verdicts.{name}.jsonl")[::2]
    missed = [row for row in rows if is_correct(row, row.response) != row.correct]
    assert 1 - len(missed) / len(rows) >= least
    assert sum(is_unsure(row, row.response) for row in missed) > len(missed) / 2


def test_spans_overlap_peoples():
    rows = read_spans(CHECKS / "spans.jsonl")
    assert sum(span_overlap(row) > 0 for row in rows) / len(rows) >= 0.95
