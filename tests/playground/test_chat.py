"""The chat view, on a server with its own model and probe."""

import json

import fake_engine
import planted
import pytest
import serving
import tiny
from browsing import MARKUP, ask, button, enter, option, sources, tab_to
from playwright.sync_api import expect

from app.answering.message_templates import ABSTENTION, MARKER
from app.answering.notices import THINKING_MODE
from app.scoring.verdict import HARMLESS

CHAT, MODELS = "**/v1/chat/completions", "**/v1/models"
BORN, WROTE = "🦉🦉 He was born in 1983 in Oslo.", "He wrote 🦉 in 1912."
REPLY = f"Hello there. {BORN} {WROTE}"
TOO_LONG = "The ferry is red. " * 400


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    with serving.serve(*planted.with_probe(tmp_path_factory.mktemp("page"))) as server:
        yield server


@pytest.fixture
def page(visit, claims):
    planted.kind(claims.engine, "Hello there.", "other")
    planted.kind(claims.engine, "Das ist Oslo.", "language")
    planted.detail(claims.engine, "1983", wrong=True)
    planted.detail(claims.engine, "1912")
    page = visit(claims, "chat")
    expect(page.get_by_label("Your message")).to_be_focused()
    return page


def hold_after(server, reply, said):
    """The engine writes `reply` as far as `said`, and waits."""
    server.script(reply, reply)
    server.engine.hold()
    upto = reply[: reply.index(said) + len(said)]
    server.engine.step(len(server.service.answerer.prompts.reply(upto)[0]))


def intercepted(page, address, action):
    """Returns the route of the request that `action` makes, which waits to be continued."""
    held = []
    page.route(address, lambda route: held.append(route))
    action()
    serving.wait_until(lambda: page.title() and held)  # Handlers run only within a call.
    return held[0]


def percent(scored):
    return f"{int(100 * scored['probability'])}%"


def test_each_claim_is_shaded_as_it_arrives_and_keeps_the_focus(page, claims):
    hold_after(claims, REPLY, "He wrote")
    enter(page, "Who was he?")
    expect(page.locator("#log .claim.unlikely")).to_have_text(BORN)
    page.locator("#log .claim").focus()
    claims.engine.release()
    expect(page.locator(".verdict")).to_contain_text("Likely has an error")
    expect(page.locator("#log .claim.likely")).to_have_text(WROTE)
    expect(page.locator(".assistant > .text")).to_have_text(REPLY)
    expect(page.locator(":focus")).to_have_text(BORN)


def test_a_chosen_claim_gives_the_probability_of_each_detail(page, claims):
    claims.script(REPLY)
    ask(page)
    verdict = claims.score(REPLY, messages=[{"role": "user", "content": "Who was he?"}])
    wrong, right = (percent(claim["details"][0]) for claim in verdict["claims"])
    expect(page.locator(".verdict")).to_contain_text(f"{percent(verdict)} chance that both claims")
    expect(page.get_by_title(f"{right} chance of being right")).to_have_text("1912")
    button(page, BORN).click()
    expect(page.locator(".inspector .details")).to_have_text(f"1983 {wrong}")
    assert page.locator(".stance").count() == 0


def test_claims_are_checked_against_pasted_sources_and_all_text_stays_text(page, claims):
    reply, source = f"Korsvik built it {MARKUP} then. Penguins swim.", f"Korsvik built it {MARKUP}."
    question = "<b>" + "w" * 200
    claims.script(reply)
    sources(page).fill(f"The ferry is red. {source}")
    expect(ask(page, question)).to_contain_text("claims are supported")
    expect(page.locator(".user, .assistant > .text")).to_have_text([question, reply])
    button(page, "Korsvik built").click()
    expect(page.locator("blockquote, .copy mark")).to_have_text([source, source])
    button(page, "Penguins").click()
    expect(page.locator(".stance")).to_contain_text("Nothing in the sources")
    assert page.locator(".copy mark, main img, .text b, .copy b").count() == 0


def test_an_example_brings_its_sources_and_a_new_chat_forgets_both(page, claims):
    claims.script("It leaves in 1912.", "Hello there.")
    button(page, "From sources").click()
    expect(page.locator("#log .claim")).to_have_count(1)
    expect(page.locator(".verdict")).to_be_visible()
    assert "Korsvik ferry" in claims.chat_prompt
    button(page, "New chat").click()
    expect(ask(page)).to_have_text("Nothing to check The reply states no fact.")
    assert "ferry" not in claims.chat_prompt


def test_the_claim_threshold_drops_or_marks(page, claims):
    claims.script(REPLY, REPLY, BORN)
    option(page, "claims below").fill("50")
    expect(ask(page)).to_contain_text("that the remaining claim is right")
    expect(page.locator(".notice")).to_have_text("Dropped: 1 part that did not pass the threshold.")
    expect(page.locator("#log .claim")).to_have_text([WROTE])
    option(page, "doubtful claim").select_option("Mark")
    ask(page)
    expect(page.locator(".assistant > .text").last).to_contain_text(BORN + MARKER)
    expect(page.locator("#log .claim")).to_have_text([WROTE, BORN, WROTE])
    option(page, "doubtful claim").select_option("Drop")
    expect(ask(page)).to_have_text("Withheld Every claim in it was below the threshold.")


def test_a_withheld_turn_is_never_called_right_and_leaves_the_history_whole(page, claims):
    claims.script(WROTE, WROTE)
    option(page, "Withhold replies below").press("End")
    expect(ask(page)).to_have_text("Withheld Its chance, 95%, is below the threshold.")
    expect(page.locator(".assistant > .text")).to_have_text(ABSTENTION)
    assert page.locator("#log .likely").count() == 0
    ask(page, "And then?")
    assert "Who was he?" not in claims.chat_prompt
    assert ABSTENTION not in claims.chat_prompt


def test_an_unscored_reply_says_why_and_never_passes_a_threshold_silently(page, claims):
    claims.script("Das ist Oslo.", "Das ist Oslo.", "Hello there.")
    expect(ask(page)).to_have_text("Not checked The checker has not learned this language.")
    option(page, "Withhold replies below").fill("5")
    expect(ask(page)).to_contain_text("Withheld The checker has not learned this language.")
    expect(ask(page)).to_contain_text("Nothing to check")
    expect(page.locator(".notice")).to_have_text("It has no score, so no threshold applied.")


def test_a_question_after_an_unscored_turn_is_scored(page, claims):
    claims.script("Hello there.", WROTE)
    expect(ask(page, "Hello.")).to_contain_text("Nothing to check")
    expect(ask(page)).to_contain_text("Likely right")


def test_every_reason_that_the_server_can_give_has_its_words(page, claims):
    fields = claims.app.openapi()["components"]["schemas"]["Correctness"]["properties"]
    words = page.evaluate(
        """import("./playground/words.js").then(
            (w) => [w.HARMLESS, w.UNCHECKED, w.WITHHELD].map(Object.keys))"""
    )
    assert words[0] == list(HARMLESS)
    assert (words[0] + words[1], words[2]) == (fields["reason"]["enum"], fields["withheld"]["enum"])


def test_the_chat_its_options_and_a_half_typed_question_outlast_a_reload_and_the_back_button(
    page, claims
):
    claims.script(REPLY, WROTE)
    ask(page)
    drawn = page.inner_html("#log")
    option(page, "Withhold replies below").fill("50")
    page.get_by_label("Your message").fill("And th")
    page.reload()
    page.goto(f"{claims.url}/health")
    page.go_back()
    expect(page.locator("#options-state")).to_have_text("threshold on")
    assert (page.input_value("#reply"), page.text_content("#reply-text")) == ("50", "50%")
    assert page.inner_html("#log") == drawn
    expect(page.get_by_label("Your message")).to_have_value("And th")
    ask(page, "And then?")
    assert REPLY in claims.chat_prompt


def test_a_double_click_sends_once_and_stop_keeps_the_question(page, claims):
    hold_after(claims, REPLY, "Hello there.")
    page.get_by_label("Your message").fill("Who was he?")
    button(page, "Send").dblclick(delay=30)
    expect(page.locator(".assistant > .text")).to_contain_text("Hello")
    assert (len(claims.requests), page.locator(".failure").count()) == (1, 0)
    button(page, "Stop").click()
    expect(page.locator(".failure")).to_contain_text("You stopped this reply.")
    claims.engine.release()
    ask(page, "Go on.")
    assert "Who was he?" in claims.chat_prompt


@pytest.mark.parametrize("cut", ["connection", "reload"])
def test_a_cut_reply_keeps_its_question_and_can_be_tried_again(page, claims, cut):
    hold_after(claims, REPLY, "He wrote")
    enter(page, "Who was he?")
    expect(page.locator("#log .claim")).to_have_count(1)
    if cut == "reload":
        page.reload()
        expect(page.get_by_label("Your message")).to_be_focused()
    else:
        for connection in list(claims.uvicorn.server_state.connections):
            claims.loop.call_soon_threadsafe(connection.transport.abort)
    expect(page.locator(".failure")).to_contain_text("before the reply ended. What is not shaded")
    claims.engine.release()
    button(page, "Try again").click()
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator(".user, .assistant > .text")).to_have_text(["Who was he?", REPLY])
    assert claims.requests[0].prompt == claims.requests[1].prompt


def test_a_busy_server_and_a_bad_gateway_get_plain_words_and_another_try(page, claims):
    claims.script(WROTE)
    busy = {"status": 429, "json": {"error": {"code": "overloaded"}}}
    failures = [{"status": 502, "body": "<h1>"}, busy]
    page.route(CHAT, lambda route: route.fulfill(**failures.pop()), times=2)
    enter(page, "Who was he?")
    for words in ("The server is busy", "The server is not answering (error 502)"):
        expect(page.locator(".failure")).to_contain_text(words)
        button(page, "Try again").click()
    expect(page.locator(".verdict")).to_contain_text("Likely right")


def test_a_question_that_can_never_be_answered_goes_back_into_the_box(page):
    enter(page, "zq" * 2000)
    expect(page.get_by_role("alert")).to_contain_text("maximum context length")
    expect(page.get_by_label("Your message")).to_have_value("zq" * 2000)
    assert page.locator(".exchange").count() == 0


def stopped(page, claims):
    """Leaves a turn that was stopped after its first claim."""
    hold_after(claims, REPLY, "He wrote")
    enter(page, "Who was he?")
    expect(page.locator("#log .claim")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator(".failure")).to_contain_text("You stopped this reply.")
    claims.engine.release()


def test_a_question_that_was_stopped_before_any_text_is_not_asked_again(page, claims):
    claims.script(WROTE, WROTE)
    claims.engine.hold()
    enter(page, "Who was he?")
    serving.wait_until(lambda: claims.requests)
    tab_to(page, button(page, "Stop"))
    page.keyboard.press("Enter")
    expect(page.locator(".failure")).to_contain_text("You stopped this reply.")
    expect(page.get_by_label("Your message")).to_be_focused()
    claims.engine.release()
    ask(page, "And she?")
    assert "Who was he?" not in claims.chat_prompt


def test_sources_that_are_too_long_are_named_until_they_are_cut(page, claims):
    sources(page).fill(TOO_LONG)
    enter(page, "Who was he?")
    expect(page.locator("#error")).to_contain_text("The sources make it too long. Cut about")
    button(page, "New chat").click()
    option(page, "Withhold replies below").fill("5")
    expect(page.locator("#error")).to_contain_text(f"of their {len(TOO_LONG):,} characters")
    expect(sources(page)).to_have_attribute("aria-invalid", "true")
    sources(page).fill("The ferry is red.")
    expect(page.locator("#error")).to_be_hidden()
    expect(page.get_by_label("Your message")).to_have_value("Who was he?")


def test_a_refused_question_goes_back_beside_what_was_typed_meanwhile(page):
    route = intercepted(page, CHAT, lambda: enter(page, "zq" * 2000))
    page.keyboard.type("And")
    route.continue_()
    expect(page.get_by_label("Your message")).to_have_value("zq" * 2000 + "\nAnd")


@pytest.mark.parametrize("said", ["The sources make it too long", "cannot be reached"])
def test_a_try_that_brings_nothing_says_why_and_the_turn_stays(page, claims, said):
    stopped(page, claims)
    if "sources" in said:
        sources(page).fill(TOO_LONG)
    else:
        page.route(MODELS, lambda route: route.abort())
        page.reload()
        expect(page.locator("#error")).to_contain_text(said)
        sources(page).fill("It is red.")
        expect(page.locator("#error")).to_be_hidden()
    drawn = page.inner_html("#log")
    button(page, "Try again").click()
    expect(page.locator("#error")).to_contain_text(said)
    assert page.inner_html("#log") == drawn
    page.unroute_all()
    sources(page).fill("")
    button(page, "Try again").click()
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator(".user, .assistant > .text")).to_have_text(["Who was he?", REPLY])


@pytest.mark.parametrize("status", [200, 401])
def test_a_slow_connection_leaves_the_focus_where_the_user_put_it(page, status):
    route = intercepted(page, MODELS, page.reload)
    sources(page).fill("The ferry")
    if status == 200:
        route.continue_()
    else:
        route.fulfill(status=401, headers={"WWW-Authenticate": "Bearer"})
    expect(page.locator("#welcome" if status == 200 else "#unlock")).to_be_visible()
    expect(sources(page)).to_be_focused()


def test_a_chat_that_the_released_page_kept_in_the_tab_opens(page, claims):
    turn = {"question": "Who?", "reasoning": "", "content": "He", "claims": [], "warnings": []}
    settings = {"sources": "It is red.", "reply": "50", "claim": "0", "doubtful": "drop"}
    page.goto(f"{claims.url}/health")
    kept = json.dumps({"turns": [turn | {"guarded": True}], "settings": settings})
    page.evaluate("kept => sessionStorage['misgiving.chat.1'] = kept", kept)
    page.goto(f"{claims.url}/#chat")
    expect(page.locator(".user, .assistant > .text")).to_have_text(["Who?", "He"])
    expect(sources(page)).to_have_value("It is red.")
    for path in ("/", "/playground/chat.js"):
        assert claims.http.get(path).headers["Cache-Control"] == "no-cache"


def test_a_stream_is_followed_until_the_reader_scrolls_up_and_its_cut_is_told(page, claims):
    hold_after(claims, "a\n" * 40 + "Oslo" + "\nb" * 300, "Oslo")
    enter(page, "Who was he?")
    expect(page.locator(".assistant > .text")).to_contain_text("Oslo")
    main = page.locator("#scroller")
    top, below = main.evaluate("e => [e.scrollTop, e.scrollHeight - e.clientHeight - e.scrollTop]")
    assert top > 100 > 2 > below
    main.evaluate("e => e.scrollBy(0, -100)")
    claims.engine.release()
    expect(page.locator(".notice")).to_contain_text("the limit on its length", timeout=30_000)
    assert main.evaluate("e => e.scrollTop") == top - 100


def test_candidates_are_sorted_and_the_chosen_one_is_marked(page, claims):
    claims.script(BORN, "Hello there.", WROTE, WROTE)
    option(page, "Candidates").select_option("4")
    ask(page)
    page.get_by_text("The 4 candidates").click()
    expect(page.locator("li .text")).to_have_text([WROTE, WROTE, BORN, "Hello there."])
    expect(page.locator("li:first-child strong")).to_have_text("Chosen")
    assert page.locator("li strong").count() == 1


def test_the_top_candidate_after_dropping_is_chosen_and_no_row_is_blank(page, claims):
    twice = f"{WROTE} {WROTE}"
    claims.script(twice, BORN, f"{BORN} {WROTE}", f"{twice} {WROTE}")
    option(page, "Candidates").select_option("4")
    option(page, "claims below").fill("50")
    ask(page)
    page.get_by_text("The 4 candidates").click()
    listed = [WROTE, twice, f"{twice} {WROTE}", "Withheld: it did not pass the threshold."]
    expect(page.locator(".candidates li > div")).to_have_text(listed)
    expect(page.locator("li:first-child strong")).to_have_text("Chosen")
    expect(page.locator(".assistant > .text")).to_have_text(WROTE)


def test_a_probability_against_sources_is_never_said_to_be_of_the_short_answer(page):
    claim = {"text": "It is Jupiter.", "probability": 0.86, "details": []}
    verdict = {"probability": 0.86, "all_claims": 0.86, "skill": "reading", "basis": "sources"}
    verdict |= {"answer": {"text": "Jupiter"}, "claims": [claim]}
    said = page.evaluate(
        """async (correctness) => {
            const { explained } = await import("./playground/verdict.js");
            return explained({ correctness, calls: [], warnings: [] })[0].textContent;
        }""",
        verdict,
    )
    assert said == "Likely supported 86% chance that its one claim is supported."


def test_a_probe_without_claim_heads_has_its_answer_marked(visit, server):
    page, reply = visit(server, "chat"), "🦉🦉 The capital is Oslo."
    server.script(reply, reply)
    verdict = server.choice()["correctness"]
    expect(option(page, "Withhold replies below")).to_be_visible()
    expect(page.get_by_label("claims below")).to_be_hidden()
    expect(ask(page, "Capital of Norway?")).to_contain_text(f"{percent(verdict)} chance")
    expect(page.locator(".assistant > .text")).to_have_text(reply)
    expect(page.locator("mark")).to_have_text(verdict["answer"]["text"])
    assert verdict["error_types"]  # They are about sampling, and would read as a second verdict.
    assert page.locator(".assistant").inner_text().count("%") == 1


def test_a_server_with_a_key_and_no_probe_asks_for_the_one_and_says_the_other(visit):
    with serving.serve(fake_engine.checkpoint(), api_key="sesame") as server:
        page = visit(server, "chat")
        expect(page.get_by_label("API key")).to_be_focused()
        for key, said in (("barley", "That key was refused."), ("sesame", "checks no reply")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_text(said)).to_be_visible()
        server.script("Oslo.")
        expect(ask(page)).to_have_text("Not checked Checking is turned off on this server.")
        page.reload()
        assert "Oslo" in page.evaluate("JSON.stringify(sessionStorage)")
        assert "sesame" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_the_server_s_warning_stands_under_its_reply_after_a_reload_too(visit, tmp_path):
    thinks = tiny.CHATML + "{% if '/think' in messages[0].content %}<think>{% endif %}"
    with serving.serve(*planted.with_probe(tmp_path, thinks)) as server:
        page = visit(server, "chat")
        server.script(REPLY)
        ask(page, "/think")
        expect(page.locator(".notice")).to_have_text([THINKING_MODE["message"]])
        page.reload()
        expect(page.locator(".notice")).to_have_text([THINKING_MODE["message"]])
