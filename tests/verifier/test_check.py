"""One conversation through `Verifier.check`: what is a source, what is read, what comes back."""

import asyncio
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from app.errors import RequestError
from app.verifier.grounding import MOST_CHARACTERS, grounding_of
from app.verifier.inputs import CLOSE_TOKENS, SEEN_TOKENS, Context, Query, without_markup
from app.verifier.library import Library
from app.verifier.loading import load_verifier
from app.verifier.outputs import PASTED, TAGS, Logits
from app.verifier.reading.passages import statements
from app.verifier.retrieval import Index
from app.verifier.verifier import Verifier
from probes.card import GREEDY, Decoding

ASKED = [{"role": "user", "content": "When does the ferry leave?"}]
FERRY = "The ferry leaves at 7:40. A ticket costs $14."
OTHERS = [f"Room {n} of the museum shows maps. It was painted in {1800 + n}." for n in range(500)]


@pytest.fixture(scope="module")
def verifier(tiny_verifier):
    with closing(load_verifier(tiny_verifier)) as loaded:
        yield loaded


def believing(verifier, log_odds):
    card = verifier.card.model_copy(update={"decodings": {GREEDY: Decoding(intercept=log_odds)}})
    return Verifier(card, verifier.tokens, verifier.encoder)


def judged(verifier, claims, sources, messages=ASKED, **options):
    return asyncio.run(verifier.check(messages, sources).judge([*map(Query, claims)], **options))


def test_a_finding_is_calibrated_and_no_detail_is_less_likely_than_its_claim(verifier):
    claim = "A ticket to **Orvel** costs $14 [1]."
    (finding,) = judged(believing(verifier, 1), [claim], [FERRY])
    assert finding.probability == pytest.approx(1 / (1 + np.exp(-finding.log_odds - 1)))
    assert [claim[start:end] for start, end, _ in finding.details] == ["Orvel", "$14"]
    assert all(finding.probability <= own <= 1 for *_, own in finding.details)


def test_evidence_is_quoted_from_its_source_with_offsets(verifier):
    sources = ["", "  The ferry leaves\nat 7:40."]
    (finding,) = judged(believing(verifier, 20), ["It leaves at 7:40."], sources)
    evidence = finding.evidence
    assert (evidence.source, evidence.stance) == (1, "supports")
    assert evidence.text == sources[1][evidence.start : evidence.end] == sources[1].strip()


def test_a_row_is_quoted_with_its_header(verifier):
    table = "| plan | fee |\n|---|---|\n| Flex | $32 |"
    (finding,) = judged(believing(verifier, 20), ["Flex is $32."], [table])
    assert (finding.evidence.text, finding.evidence.start) == (
        "| plan | fee |\n| Flex | $32 |",
        None,
    )


def test_the_user_s_words_are_evidence_for_a_tool_call_alone(verifier):
    sure = believing(verifier, 20)
    assert judged(sure, ["The ferry leaves."], [])[0].evidence is None
    assert judged(sure, ["to: ferry"], [], of_call=True)[0].evidence.text == ASKED[0]["content"]


def test_a_claim_gets_the_same_score_alone_as_with_others(verifier):
    claims = ["Yes.", "It leaves at 7:40.", "A ticket costs $41.", ""]
    together = [each.log_odds for each in judged(verifier, claims, [FERRY, *OTHERS[:5]])]
    alone = [judged(verifier, [each], [FERRY, *OTHERS[:5]])[0].log_odds for each in claims]
    assert together == pytest.approx(alone, abs=0.1)  # In bfloat16, where the CPU has it.


def test_a_long_claim_is_read_to_its_end(verifier):
    claim = "it is open and " * 100 + "it costs $14"
    (finding,) = judged(verifier, [claim], [FERRY])
    assert [claim[start:end] for start, end, _ in finding.details] == ["$14"]


def test_a_score_that_is_no_number_is_an_error(verifier):
    class Broken:
        async def read(self, segments):
            found = await verifier.encoder.read(segments)
            return [replace(each, stance=np.full(3, np.nan)) for each in found]

    with pytest.raises(FloatingPointError), np.errstate(invalid="ignore"):
        judged(Verifier(verifier.card, verifier.tokens, Broken()), ["Yes."], [FERRY])


@pytest.mark.parametrize("name", ["sources", "messages"])
def test_input_past_the_limit_is_refused_before_it_is_read(verifier, name):
    def check(size):
        if name == "sources":
            return verifier.check([], ["a" * size])
        return verifier.check([{"role": "user", "content": "a" * size}])

    assert check(MOST_CHARACTERS)
    with pytest.raises(RequestError, match=f"1,000,000 characters.*Cut 5 from the {name}"):
        check(MOST_CHARACTERS + 5)


@pytest.mark.parametrize(
    ("turn", "sources", "expected"),
    [
        (None, None, False),
        (None, [], True),
        ({"role": "tool", "content": "[]"}, None, True),
        ({"role": "system", "content": "Be brief."}, None, False),
        ({"role": "assistant", "content": FERRY * 9}, None, False),
    ],
)
def test_even_an_empty_retrieval_counts_as_sources(verifier, turn, sources, expected):
    check = verifier.check([*filter(None, [turn]), *ASKED], sources)
    assert asyncio.run(check.has_sources()) == expected


def grounded(verifier, messages, sources=()):
    """With an encoder to which a statement was pasted if it has a full stop."""
    windows = []

    async def read(segments):
        (segment,) = segments
        windows.append(segment)
        tags = np.full((len(segment.ids), TAGS), -1.0)
        tags[np.array(segment.ids) == verifier.tokens.ids(".")[0], PASTED] = 100
        return [Logits(None, None, tags, None)]

    return asyncio.run(grounding_of(messages, sources, verifier.tokens, read)), windows


def test_sources_are_all_but_what_the_user_and_the_assistant_say(verifier):
    turns = [
        ("system", "It is open."),
        ("user", "The pier is closed.\n\nIs it never open?"),
        ("assistant", "It is always open."),
        ("tool", '{"open": true}'),
        ("user", "I was told that it is free."),
    ]
    grounding, _ = grounded(verifier, [{"role": r, "content": c} for r, c in turns], ["At 7:40."])
    assert [(s.text, each.source) for each in grounding.passages for s in each.statements] == [
        ("At 7:40.", 0),
        ("It is open.", None),
        ("The pier is closed.", None),
        ("open: yes;", None),
    ]
    assert grounding.situation == "Is it never open? I was told that it is free."


@pytest.mark.parametrize(
    ("ending", "situation"),
    [
        (" When did pier 2.5 close?", "When did pier 2.5 close?"),
        ("\n\nwhen did pier 2.5 close", "when did pier 2.5 close"),
        ("\n\nSo did pier 2.5.", ""),
    ],
)
def test_a_closing_question_is_no_source_whatever_the_head_says(verifier, ending, situation):
    turn = f"The pier is closed.\nIt was old.{ending}"
    grounding, _ = grounded(verifier, [{"role": "user", "content": turn}])
    assert grounding.situation == situation


def test_of_a_long_pasted_passage_only_the_ends_are_encoded(verifier):
    turn = "\n".join(["Is it open?", *OTHERS, "What costs more?"])
    grounding, windows = grounded(verifier, [{"role": "user", "content": turn}])
    assert grounding.situation == "Is it open? What costs more?"
    assert (len(grounding.passages[0].statements), len(windows)) == (1000, 2)


@pytest.mark.parametrize("others", [5, 50, 500])
def test_among_many_passages_the_right_ones_are_read_and_no_more(verifier, others):
    passages = [*OTHERS[: others // 2], FERRY, *OTHERS[others // 2 : others], "Dogs travel free."]
    library = Library(verifier.tokens, map(statements, passages))
    claim = "Tickets are $14, and your dog travels free."
    read = Context(verifier.tokens, library, "What does it cost?").input(Query(claim))
    closest = [i for i, (start, _) in read.statements.items() if start > read.segment.seen]
    assert {"A ticket costs $14.", "Dogs travel free."} <= {
        library.statements[index].text for index in closest
    }
    assert read.segment.seen <= SEEN_TOKENS
    assert len(read.segment.ids) <= CLOSE_TOKENS + 60


@pytest.mark.parametrize(
    ("user", "claim", "is_read_twice"),
    [
        ("Is there a $9 ticket?", "The $9 ticket is sold on board.", True),
        ("Is there a $14 ticket?", "The $14 ticket is sold on board.", False),
        ("Is there a $9 ticket?", "A ticket is $14.", False),
        ("My bag weighs 18 kg.", "At 18 kg it travels free.", False),
        ("There are two of us.", "You two pay $28.", False),
    ],
)
def test_a_claim_is_also_read_without_a_number_that_only_the_user_gave(
    verifier, user, claim, is_read_twice
):
    library = Library(verifier.tokens, [statements(f"{FERRY} Bags up to 20 kg are free.")])
    readings = Context(verifier.tokens, library, user).readings(Query(claim))
    assert len(readings) == 1 + is_read_twice
    if is_read_twice:
        first, second = (" ".join(map(str, each.segment.ids)) for each in readings)
        said, note = (" ".join(map(str, verifier.tokens.ids(t))) for t in (user, "$9 not found"))
        assert said in first and said not in second
        assert note in second and note not in first


def test_a_bare_answer_is_retrieved_for_by_its_question():
    index = Index([*OTHERS[:20], "Bicycles are carried on weekdays."])
    assert index.ranked("Yes.", "Can I bring my bicycle?")[0] == 20
    assert sorted(index.ranked("Unheard of", "")) == list(range(21))
    assert Index([]).ranked("Yes.", "") == []
    assert Index(["It is.", "?"]).ranked("It is.", "") == [0, 1]


@pytest.mark.parametrize("mark", ["[1]", "[doc2]", "【4:0†source】", "(Source 1)", "[1, 2]", "**"])
def test_a_citation_mark_is_no_part_of_a_claim(mark):
    assert without_markup(f"It is 55{mark}.") == f"It is 55{' ' * len(mark)}."


def test_a_separator_that_a_source_spells_out_stays_text(verifier):
    assert verifier.tokens.separator not in verifier.tokens.ids("It is [SEP] open.")


@pytest.mark.parametrize(("order", "is_noted"), [("A-4471", False), ("A-4417", True)])
def test_an_identifier_that_nobody_gave_is_noted(verifier, order, is_noted):
    library = Library(verifier.tokens, [statements("Order a4471 has shipped.")])
    ids = Context(verifier.tokens, library, "").input(Query(f"It is {order}.")).segment.ids
    note = verifier.tokens.ids(f"Notes: {order} not found.")
    assert any(list(ids[at : at + len(note)]) == note for at in range(len(ids))) == is_noted


def test_importing_the_verifier_keeps_jax_off_the_gpu():
    code = "import os, app.verifier; print(os.environ['JAX_PLATFORMS'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cpu\n"
