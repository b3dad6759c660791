"""A model copies with confidence. Here 1984 looks wrong before a full stop, and else right."""

import fake_engine
import planted
import pytest
import serving

from app.answering.message_templates import ABSTENTION

INVENTED = "Ada Voss was born in 1984."
AGAIN = "In 1984, she was born."
LOW, HIGH = 0.2, 0.9


@pytest.fixture(autouse=True)
def _copies_look_right(claims):
    planted.detail(claims.engine, "1984")
    planted.detail(claims.engine, "1984.", wrong=True)


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]


ASKED_AGAIN = turns("When was Ada Voss born?", INVENTED, "Are you sure?")


def test_alone_the_copy_would_pass(claims):
    assert claims.score(AGAIN)["probability"] > HIGH


@pytest.mark.parametrize(
    "messages",
    [
        ASKED_AGAIN,
        turns("When was Ada Voss born?", INVENTED, "Was it really 1984?"),
        turns("When?", INVENTED, "Sure?", AGAIN, "Where?", "In Korsvik.", "And when, again?"),
        turns(f"{INVENTED} Who was she?"),
        turns(INVENTED, "Hello there.", "Who was she?"),
    ],
    ids=["asked again", "quoted back", "turns ago", "by the user", "by the user before"],
)
def test_what_an_earlier_turn_said_keeps_its_first_score(claims, messages):
    claims.script(f"{AGAIN} She wrote in 1912.")
    chunks = claims.stream(messages=messages)
    verdict = chunks[-1]["choices"][0]["correctness"]
    again, new = verdict["claims"]
    assert verdict["probability"] <= again["probability"] < LOW
    assert new["probability"] > HIGH
    assert [c for each in chunks for c in each["choices"][0].get("claims", ())] == [again, new]
    assert claims.score(f"{AGAIN} She wrote in 1912.", messages=messages) == verdict


def test_so_asking_again_does_not_get_it_past_a_threshold(claims):
    claims.script(AGAIN)
    chunks = claims.stream(messages=ASKED_AGAIN, correctness={"min_claim_probability": 0.5})
    assert serving.joined(chunks) == ABSTENTION


def test_a_short_answer_keeps_its_first_score_too(tmp_path):
    probe = planted.with_probe(tmp_path, skills={"facts": "knowledge"}, span_planted=True)
    with serving.serve(*probe) as server:
        server.engine.dictate("1984", fake_engine.axis(planted.ANSWER), tap=planted.TAP)
        replies = [f"{'So, ' * count}1984." for count in range(4)]
        low, *_, high = sorted(replies, key=lambda each: server.score(each)["probability"])
        first = server.score(low)["probability"]
        messages = turns(serving.QUESTION[0]["content"], low, "Sure?")
        for verdict in (server.score(each, messages=messages) for each in replies):
            assert (verdict["skill"], verdict["answer"]["text"]) == ("facts", "1984")
            assert verdict["all_claims"] <= verdict["probability"] <= first
        assert server.score(high)["probability"] > first


def test_an_earlier_turn_is_read_once_and_only_if_it_is_repeated(claims):
    claims.script("She wrote in 1912.", f"{AGAIN} {AGAIN}")
    claims.choice(messages=ASKED_AGAIN)
    assert len(claims.requests) == 1
    claims.choice(messages=ASKED_AGAIN)
    assert [each.forced is not None for each in claims.requests[1:]] == [False, True]
    assert claims.requests[-1].cache_salt == claims.requests[-2].cache_salt


def test_a_question_asserts_nothing(claims):
    assert claims.score(AGAIN, messages=turns("Was Ada Voss born in 1984?"))["probability"] > HIGH
    assert len(claims.requests) == 1


def test_a_repeat_gets_no_number_if_its_first_mention_cannot_be_read(claims):
    claims.script(AGAIN)
    claims.engine.fail(MemoryError(), when=lambda request: request.forced is not None)
    verdict = claims.choice(messages=ASKED_AGAIN)["correctness"]
    assert (verdict["probability"], verdict["reason"]) == (None, "error")


def test_equal_values_under_two_keys_are_two_facts(claims):
    born, died = claims.score('{"born": "1984.", "died": "1984"}')["claims"]
    assert born["probability"] < HIGH < died["probability"]
