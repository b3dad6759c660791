"""Replies that are judged against sources by a scripted verifier, beside a planted probe."""

import json

import fake_engine
import planted
import pytest
import serving
from scripted_verifier import PASTED, SUPPORTED, UNSUPPORTED, ScriptedVerifier
from serving import QUESTION, joined, wait_until

from app.answering.message_templates import ABSTENTION
from app.verifier.card import Stacking
from app.verifier.grounding import MOST_CHARACTERS
from probes.card import Certificate, Decoding

SOURCES = [" ", "The ferry leaves at 7. A ticket costs 14 euros. It goes to Brisk."]
RIGHT, WRONG = "A ticket costs 14 euros.", "The ferry leaves at 9."
BOTH = f"{RIGHT} {WRONG}"
CERTIFIED = Certificate(error_rate=0.1, threshold=0.9, coverage=0.5, confidence=0.9)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return planted.with_probe(tmp_path_factory.mktemp("verified"))


@pytest.fixture(scope="module")
def _verified(probe, tmp_path_factory):
    verifier = ScriptedVerifier(decodings={"greedy": Decoding(certificates=[CERTIFIED])})
    record = tmp_path_factory.mktemp("verified") / "record.jsonl"
    with serving.serve(*probe, verifier=verifier, record=record) as server:
        server.verifier = verifier
        yield server


@pytest.fixture
def verified(_verified):
    yield _verified
    _verified.engine.reset()
    _verified.verifier.reset()


def answer(server, reply, **body):
    server.script(*([reply] if isinstance(reply, str) else reply))
    return server.choice(**{"sources": SOURCES} | body)


def texts(verdict):
    return [claim["text"] for claim in verdict["claims"]]


def test_the_model_is_shown_the_sources_and_the_verifier_judges_by_them(verified):
    verdict = answer(verified, f"Hello. {BOTH}")["correctness"]
    assert SOURCES[1] in verified.prompt
    assert (verdict["basis"], verdict["skill"], texts(verdict)) == (
        "sources",
        "claims",
        [RIGHT, WRONG],
    )
    assert verdict["probability"] == verdict["all_claims"] == SUPPORTED * UNSUPPORTED
    assert verdict["answer"]["text"] == "9"
    evidence = {"text": "The ferry leaves at 7.", "source": 1, "start": 0, "end": 22}
    assert verdict["claims"][1]["evidence"] == evidence | {"stance": "contradicts"}
    assert [query.earlier for query in verified.verifier.batches[0]] == [
        "",
        "Hello.",
        f"Hello. {RIGHT}",
    ]


@pytest.mark.parametrize(
    ("body", "basis"),
    [
        ({}, "knowledge"),
        ({"sources": []}, "sources"),
        ({"messages": [{"role": "user", "content": f"{PASTED} none. Well?"}]}, "sources"),
        ({"correctness": {"basis": "sources"}}, "sources"),
        ({"sources": SOURCES, "correctness": {"basis": "knowledge"}}, "knowledge"),
    ],
)
@pytest.mark.parametrize("scope", ["knowledge", "sources"])
def test_the_verifier_and_not_the_probe_settles_the_basis(verified, body, basis, scope):
    planted.scope(verified.engine, scope)
    verdict = answer(verified, WRONG, **{"sources": None} | body)["correctness"]
    assert verdict["basis"] == basis
    assert (verdict["probability"] == UNSUPPORTED) == (basis == "sources")


def test_a_raw_prompt_that_holds_a_passage_is_verified(verified):
    verified.script(WRONG, WRONG)
    response = verified.http.post("/v1/completions", json={"prompt": [f"{PASTED} At 7.", "When?"]})
    bases = [choice["correctness"]["basis"] for choice in response.json()["choices"]]
    assert bases == ["sources", "knowledge"]


def test_a_working_skill_keeps_its_problems_unless_sources_are_given(tmp_path):
    worked = planted.with_probe(tmp_path, skills={"math": None})
    problem = [{"role": "user", "content": f"{PASTED} 4 and 5. Sum?"}]
    with serving.serve(*worked, verifier=ScriptedVerifier()) as server:
        for sources, skill in ((None, "math"), (SOURCES, "claims")):
            verdict = answer(server, "It is 9.", messages=problem, sources=sources)["correctness"]
            assert verdict["skill"] == skill


def test_a_short_answer_keeps_its_skill_and_span(tmp_path):
    reading = planted.with_probe(tmp_path, skills={"reading": "sources"}, span_planted=True)
    with serving.serve(*reading, verifier=ScriptedVerifier()) as server:
        server.engine.dictate("euros", fake_engine.axis(planted.ANSWER), tap=planted.TAP)
        verdict = answer(server, BOTH)["correctness"]
        assert (verdict["skill"], verdict["answer"]["text"]) == ("reading", "euros")
        assert verdict["probability"] == verdict["all_claims"] == SUPPORTED * UNSUPPORTED
        left = answer(server, BOTH, correctness={"min_claim_probability": 0.5})["correctness"]
        assert left["probability"] == left["all_claims"] == SUPPORTED
        server.script(BOTH)
        chunks = [each["choices"][0] for each in server.stream(sources=SOURCES)]
        assert [claim for each in chunks for claim in each.get("claims", ())] == verdict["claims"]


def test_an_answer_that_the_sources_do_not_give_to_the_question_lowers_its_claim(tmp_path):
    reading = planted.with_probe(tmp_path, skills={"reading": "sources"}, span_planted=True)
    with serving.serve(*reading, verifier=(verifier := ScriptedVerifier())) as server:
        for words in ("14 euros", "ferry"):
            server.engine.dictate(words, fake_engine.axis(planted.ANSWER), tap=planted.TAP)
        assert answer(server, RIGHT)["correctness"]["probability"] == SUPPORTED
        assert answer(server, WRONG)["correctness"]["probability"] == UNSUPPORTED  # Never raised.
        verifier.answers_nothing = True
        verdict = answer(server, f"{RIGHT} It goes to Brisk.")["correctness"]
        lowered, other = verdict["claims"]
        assert UNSUPPORTED < lowered["probability"] <= lowered["details"][0]["probability"] < 0.5
        assert (lowered["evidence"]["stance"], other["probability"]) == ("contradicts", SUPPORTED)
        server.script(f"{RIGHT} It goes to Brisk.")
        chunks = [each["choices"][0] for each in server.stream(sources=SOURCES)]
        assert [claim for each in chunks for claim in each.get("claims", ())] == verdict["claims"]


@pytest.mark.parametrize(
    ("stub", "is_claim"), [("The Royal", False), ("At 9", True), ("It goes to Leeds", True)]
)
def test_a_sentence_cut_off_at_its_first_words_gets_no_number(verified, stub, is_claim):
    reply, cut = f"{RIGHT} {stub} Cutoff here.", {"stop": " Cutoff"}
    assert texts(answer(verified, reply, **cut)["correctness"]) == [RIGHT, stub][: 1 + is_claim]
    shown = answer(verified, reply, **cut, correctness={"min_probability": 0.5})
    assert shown["message"]["content"] == RIGHT


def test_with_no_probe_only_replies_from_sources_are_scored(probe):
    with serving.serve(probe[0], verifier=ScriptedVerifier()) as server:
        assert answer(server, RIGHT)["correctness"]["probability"] == SUPPORTED
        assert answer(server, RIGHT, sources=None)["correctness"]["reason"] == "disabled"


def test_our_own_claims_are_stacked_and_then_have_no_certificate(probe):
    verifier = ScriptedVerifier(
        stacking={"fake": Stacking(verifier=1, probe=0.5)},
        decodings={"greedy": Decoding(certificates=[CERTIFIED])},
    )
    with serving.serve(*probe, verifier=verifier) as server:
        right, wrong = answer(server, BOTH)["correctness"]["claims"]
        assert right["probability"] > SUPPORTED
        assert UNSUPPORTED < wrong["probability"] <= wrong["details"][0]["probability"] < 0.5
        assert server.score(WRONG, sources=SOURCES, writer="other")["probability"] == UNSUPPORTED
        held = answer(server, RIGHT, correctness={"max_error_rate": 0.1})["correctness"]
        assert held["withheld"] == "uncertified"
        assert server.http.get("/v1/models").json()["data"][0]["verifier"]["stacked"]


@pytest.mark.parametrize(
    ("reply", "policy", "shown"),
    [
        (BOTH, {"min_probability": 0.5}, ABSTENTION),
        (BOTH, {"min_claim_probability": 0.5}, RIGHT),
        (BOTH, {"min_claim_probability": 0.5, "doubtful": "mark"}, f"{BOTH} [unverified]"),
        (f"{RIGHT} Das ist so.", {"min_probability": 0.5}, RIGHT),
        (f"{RIGHT}\n```\nfare = 15\n```", {"min_probability": 0.5}, RIGHT),
        ("Das ist so.", {"min_probability": 0.5}, ABSTENTION),
        ("Hello. No idea.", {"min_probability": 0.99}, "Hello. No idea."),
        (RIGHT, {"max_error_rate": 0.1, "candidates": 1}, RIGHT),
        (RIGHT, {"max_error_rate": 0.05}, ABSTENTION),
        (WRONG, {"max_error_rate": 0.1}, ABSTENTION),
    ],
)
def test_thresholds_act_on_the_verifier_s_scores(verified, reply, policy, shown):
    assert answer(verified, reply, correctness=policy)["message"]["content"] == shown
    verified.script(reply)
    assert joined(verified.stream(sources=SOURCES, correctness=policy)) == shown


def test_a_basis_cannot_loosen_the_server_s_threshold(probe):
    with serving.serve(*probe, verifier=ScriptedVerifier(), min_probability=0.5) as server:
        assert answer(server, WRONG, correctness={"basis": "knowledge"})["correctness"]["abstained"]


def test_the_best_candidate_is_the_verifier_s(verified):
    choice = answer(verified, [WRONG, RIGHT], correctness={"candidates": 2})
    assert choice["message"]["content"] == RIGHT


def test_an_opening_is_read_with_its_continuation(verified):
    messages = [*QUESTION, {"role": "assistant", "content": "A ticket costs"}]
    (claim,) = answer(verified, " 15 euros.", messages=messages)["correctness"]["claims"]
    assert verified.verifier.queries[0].claim == "A ticket costs 15 euros."
    assert (claim["text"], claim["start"], claim["details"][0]["text"]) == ("15 euros.", 1, "15")


def test_text_streams_while_the_verifier_is_busy_and_claims_follow(verified):
    verified.script(BOTH)
    verified.verifier.gate.clear()
    body, chunks = {"messages": QUESTION, "sources": SOURCES, "stream": True}, []
    with verified.http.stream("POST", "/v1/chat/completions", json=body) as response:
        for line in filter(lambda line: line.startswith("data: {"), response.iter_lines()):
            chunks.append(json.loads(line.removeprefix("data: ")))
            if joined(chunks) == BOTH and not verified.verifier.gate.is_set():
                wait_until(verified.idle)
                verified.verifier.gate.set()
    choices = [chunk["choices"][0] for chunk in chunks]
    streamed = [claim for choice in choices for claim in choice.get("claims", ())]
    assert streamed == choices[-1]["correctness"]["claims"]
    assert len(streamed) == 2


def test_a_client_that_leaves_cancels_the_verifier_s_work(verified):
    verified.script(RIGHT)
    verified.verifier.gate.clear()
    with verified.send(sources=SOURCES):
        wait_until(lambda: verified.verifier.waiting)
    wait_until(lambda: not verified.verifier.waiting)


def test_a_failure_of_the_verifier_gives_no_number_and_passes_no_threshold(verified):
    verified.verifier.failure = FloatingPointError()
    choice = answer(verified, BOTH)
    assert (choice["message"]["content"], choice["correctness"]["reason"]) == (BOTH, "error")
    verified.script(BOTH)
    chunks = verified.stream(sources=SOURCES, correctness={"min_claim_probability": 0.01})
    assert joined(chunks) == ABSTENTION


def test_values_and_rows_are_worded_with_their_names(verified):
    reply = (
        '{"ferry": {"ticket_prices": [14], "to": "Oslo\\n"}}\n\n| To | At |\n|-|-|\n| Brisk | 7 |'
    )
    verdict = verified.score(reply, sources=SOURCES, writer="other")
    price, place, _, row = verified.verifier.queries
    assert (price.claim, place.claim) == ("ferry / ticket prices: 14", "ferry / to: Oslo\n")
    assert (row.claim, row.earlier) == ("| Brisk | 7 |", "| To | At |")
    first = verdict["claims"][0]
    assert first["path"] == "/ferry/ticket_prices/0"
    assert reply[first["details"][0]["start"] : first["details"][0]["end"]] == "14"


@pytest.mark.parametrize("writer", ["other", None])
def test_sources_past_the_context_are_scored_without_the_generator(verified, writer):
    sources = ["word " * 100_000, RIGHT]
    verdict = verified.score(RIGHT, sources=sources, writer=writer)
    assert (verdict["probability"], verdict["claims"][0]["evidence"]["source"]) == (SUPPORTED, 1)
    assert verified.requests == []


def test_what_neither_can_read_is_refused(verified):
    def refusal(**body):
        error = verified.http.post(
            "/v1/score", json={"messages": QUESTION, "response": RIGHT} | body
        )
        assert error.json()["error"]["code"] == "context_length_exceeded"
        return error.json()["error"]["param"]

    assert refusal(messages=[{"role": "user", "content": "word " * 5000}]) == "messages"
    assert refusal(sources=["x" * MOST_CHARACTERS]) == "sources"
    assert refusal(response="x" * 100_001, writer="other") == "response"


def test_sources_that_pass_the_context_are_named_with_how_much_to_cut(verified):
    source = "A ticket costs 14 euros. " * 300
    error = verified.chat(sources=[source]).json()["error"]
    assert (error["param"], error["code"]) == ("sources", "context_length_exceeded")
    characters = int(error["message"].split("(")[1].split()[0].replace(",", ""))
    assert verified.chat(sources=[source[: -characters - 50]], max_tokens=1).status_code == 200
    assert verified.chat(sources=[source[: -characters + 50]], max_tokens=1).status_code == 400


def test_another_model_s_reply_with_no_sources_has_no_number(verified):
    verdict = verified.score(RIGHT, writer="other")
    assert (verdict["reason"], verdict["probability"], verified.requests) == ("foreign", None, [])


def test_responses_take_sources(verified):
    verified.script(WRONG)
    response = verified.http.post("/v1/responses", json={"input": "When?", "sources": SOURCES})
    assert response.json()["correctness"]["probability"] == UNSUPPORTED
    assert SOURCES[1] in verified.prompt


def test_a_score_takes_thresholds_and_feedback_and_is_recorded(verified):
    body = {"messages": QUESTION, "response": BOTH, "sources": SOURCES, "writer": "other"}
    policy = {"correctness": {"min_claim_probability": 0.5}}
    scored = verified.http.post("/v1/score", json=body | policy).json()
    assert (scored["content"], scored["correctness"]["dropped"]) == (RIGHT, 1)
    taken = verified.http.post("/v1/feedback", json={"id": scored["id"], "correct": False})
    assert taken.json()["recorded"]
    *_, exchange, _ = map(json.loads, verified.service.settings.record.read_text().splitlines())
    assert (exchange["id"], exchange["model"]) == (scored["id"], "other")
    assert (exchange["sources"], exchange["response"]) == (SOURCES, BOTH)


def test_a_withheld_reply_is_asked_for_again_with_its_doubts(verified):
    verified.script(BOTH, RIGHT)
    response = verified.chat(sources=SOURCES, correctness={"min_probability": 0.5, "retries": 2})
    (choice,), usage = response.json()["choices"], response.json()["usage"]
    assert (choice["message"]["content"], choice["correctness"]["retries"]) == (RIGHT, 1)
    assert (
        f'"{WRONG}" is contradicted by the sources, which say: "The ferry leaves at 7."'
        in verified.prompt
    )
    assert verified.prompt.count(SOURCES[1]) == 1
    assert usage["prompt_tokens"] == sum(len(each.prompt) for each in verified.requests)


@pytest.mark.parametrize(("order", "passes"), [("4417", True), ("4471", False)])
def test_our_own_model_s_call_is_withheld_if_nobody_gave_its_value(verified, order, passes):
    call = json.dumps({"name": "refund", "arguments": {"order": order, "query": "Late 2"}})
    body = {
        "messages": [{"role": "user", "content": "Refund order 4417."}],
        "tools": [
            {"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}
        ],
        "tool_choice": "required",
        "sources": None,
    }
    (claim,) = answer(verified, call, **body)["correctness"]["claims"]
    assert (claim["text"], claim["path"], claim["call"]) == (order, "/order", 0)
    assert (claim["probability"] > 0.5) == passes
    body["correctness"] = {"min_claim_probability": 0.5}
    assert ("tool_calls" in answer(verified, call, **body)["message"]) == passes
    verified.script(call)
    assert (order in verified.chat(stream=True, **body).text) == passes


def test_with_no_model_only_scores_are_served_and_the_server_s_thresholds_apply():
    with serving.serve(None, verifier=ScriptedVerifier(), min_probability=0.5) as server:
        assert server.score(RIGHT, sources=SOURCES)["probability"] == SUPPORTED
        assert server.score(WRONG, sources=SOURCES)["withheld"] == "below_threshold"
        call = {"function": {"name": "book", "arguments": '{"seats": 3}'}}
        assert server.score(None, tool_calls=[call])["withheld"] == "below_threshold"
        assert "/v1/score" in server.chat().json()["error"]["message"]
        assert server.http.get("/health").is_success
