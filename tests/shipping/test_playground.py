"""The playground in real Chromium, against a real server."""

import shutil

import pytest
import serving
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folders = serving.tiny_with_probe(tmp_path_factory.mktemp("page"), error_types=["refuses"])
    with serving.serve(*folders, api_key="sesame") as server:
        yield server


@pytest.fixture(scope="module")
def _tab(browser):
    """On a phone. With the addresses that it asks for, and the errors that it throws."""
    page, urls, errors = browser.new_page(viewport={"width": 360, "height": 640}), [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    return page, urls, errors


@pytest.fixture
def page(_tab, server):
    """Loaded afresh, and unlocked by keyboard. It must load nothing foreign and throw nothing."""
    page, urls, errors = _tab
    urls.clear()
    errors.clear()
    page.goto(server.url)
    expect(page.get_by_label("API key")).to_be_focused()
    enter(page, "sesame")
    expect(page.get_by_label("Your message")).to_be_focused()
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(url.startswith(server.url) for url in urls)
    assert not errors


def enter(page, text):
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def ask(page, text):
    before = page.locator(".verdict").count()
    enter(page, text)
    expect(page.locator(".verdict")).to_have_count(before + 1)
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def test_the_servers_span_is_marked_and_its_probability_put_in_words(page, server):
    reply = "🦉🦉 The capital is Oslo."
    server.script(reply, reply)
    verdict = server.choice()["correctness"]
    ask(page, "Capital of Norway?")
    expect(page.locator(".assistant > .text")).to_have_text(reply)
    expect(page.locator("mark")).to_have_text(verdict["answer"]["text"])
    expect(page.locator(".verdict")).to_contain_text(f"{verdict['probability']:.0%} chance")
    assert page.inner_text(".verdict strong") in ("Likely right", "Uncertain", "Likely wrong")
    page.get_by_text("Asked again").click()
    expect(page.get_by_text("would usually refuse")).to_be_visible()


def test_the_users_and_the_models_text_stay_text(page, server):
    markup = "<img src=x onerror=alert(1)><b>" + "w" * 200
    server.script(markup)
    ask(page, markup)
    expect(page.locator("main .text:visible")).to_have_text([markup, markup])
    assert page.locator("main img, .text b").count() == 0


def test_history_is_sent_until_a_new_chat(page, server):
    server.script("Oslo.", "Paris.", "Rome.")
    ask(page, "Norway?")
    ask(page, "And France?")
    assert "Oslo." in server.prompt
    page.get_by_role("button", name="New chat").click()
    ask(page, "Italy?")
    assert "Oslo." not in server.prompt


def test_the_slider_withholds_an_answer(page, server):
    server.script("It is Oslo.")
    page.get_by_label("Withhold answers below").press("End")
    page.get_by_label("Your message").focus()
    ask(page, "Capital of Norway?")
    expect(page.locator(".verdict")).to_contain_text("withheld")
    expect(page.locator("main")).not_to_contain_text("Oslo")


def test_candidates_are_listed(page, server):
    server.script("Oslo.", "Bergen.", "", "Paris.")
    page.get_by_label("Candidates").select_option("4")
    ask(page, "Capital of Norway?")
    page.get_by_text("The 4 candidates").click()
    expect(page.locator("details[open] .text")).to_have_text(["Oslo.", "Bergen.", "", "Paris."])


def test_a_status_with_no_number_is_explained(page, server):
    server.script("")
    ask(page, "Capital of Norway?")
    expect(page.locator(".verdict")).to_contain_text("No score: the reply is empty")


def test_an_error_is_shown_and_the_question_is_kept(page):
    enter(page, "zq" * 2000)
    expect(page.get_by_role("alert")).to_contain_text("maximum context length")
    expect(page.get_by_label("Your message")).to_have_value("zq" * 2000)


def test_a_wrong_key_is_asked_for_again(page):
    page.reload()
    expect(page.get_by_label("API key")).to_be_focused()
    enter(page, "barley")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
