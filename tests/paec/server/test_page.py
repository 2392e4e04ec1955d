"""Both pages, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from paec_control.types import Passage, Translation

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
MARKUP = (
    "</textarea><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def app(page, server):
    """The server's page. It must raise no error, break no policy and call no other server."""
    faults = []
    page.on("console", lambda log: "status of 400" in log.text or faults.append(log.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
    page.goto(server.url)
    yield page
    assert not faults


def translate(page, text):
    page.get_by_label("English").fill(text)
    page.get_by_role("button", name="Translate").click()
    expect(page.locator(".passage").first).to_be_visible()
    return page.locator(".passage").all()


def field(entry):
    return entry.get_by_role("textbox", name="Translation")


def press(entry, name):
    entry.get_by_role("button", name=name, exact=True).click()


def store(server, source, target, **fields):
    answer = server.ask("POST", "/segments", {"source": source, "target": target, **fields})
    assert answer.status == 200


def served(server, source, **fields):
    return server.translate(source, **fields).json["translatedText"]


def test_a_reviewer_sees_the_sources_corrects_and_undoes(app):
    first, second = translate(app, "The dashboard is very large.\nChanges have been saved.")
    expect(app.locator("#target")).to_contain_text("Schaltzentrale")
    expect(second).to_contain_text("exact match")
    first.get_by_text("Why this translation").click()
    expect(first.locator(".evidence li").first).to_contain_text("memory.en:6")
    first.locator(".token.changed").first.hover()
    expect(app.locator(".card:visible")).to_contain_text("the model alone")

    field(second).fill("Not saved yet")
    field(first).fill("Das Pult ist riesig.")
    press(first, "Save")
    expect(app.locator("#target")).to_contain_text("Das Pult ist riesig.")
    expect(field(second)).to_have_value("Not saved yet")
    press(first, "Undo")
    expect(field(first)).to_have_value(re.compile("Schaltzentrale"))
    expect(field(second)).to_have_value("Not saved yet")


def test_each_sentence_of_a_line_is_corrected_by_keyboard_alone(app, server):
    text = "The otter swims. The badger digs."
    app.keyboard.type(text)
    for key in ("Tab", "Tab"):
        app.keyboard.press(key)
    app.keyboard.type("zoo")
    app.keyboard.press("Enter")
    otter, badger = field(app).nth(0), field(app).nth(1)
    expect(badger).to_be_visible()
    for key in ("Tab", "Tab", "Control+a"):  # past "Riskiest first"
        app.keyboard.press(key)
    expect(otter).to_be_focused()
    app.keyboard.type("Der Fischotter paddelt.")
    app.keyboard.press("Enter")
    expect(app.locator("#target")).to_contain_text("Der Fischotter paddelt. ")
    expect(badger).to_be_focused()
    assert served(server, text, context="zoo").startswith("Der Fischotter paddelt. ")
    assert server.engine.store.segments.match("The otter swims.")[1].context == "zoo"

    before = badger.input_value()
    app.keyboard.type("oops")
    app.keyboard.press("Escape")
    expect(badger).to_have_value(before)
    app.keyboard.press("Alt+ArrowUp")
    expect(otter).to_be_focused()
    alt_z = {"type": "keyDown", "modifiers": 1, "text": "z", "unmodifiedText": "z"}
    app.context.new_cdp_session(app).send("Input.dispatchKeyEvent", alt_z)  # as an access key
    expect(otter).not_to_have_value("Der Fischotter paddelt.")


def test_markup_is_shown_and_only_moves_whole(app, server):
    source, target = "Feed <b>%(pet)s</b> now", "Füttere <b>%(pet)s</b> jetzt"
    store(server, source, target)
    (entry,) = translate(app, source)
    for side in (".source", ".highlights"):
        expect(entry.locator(f"{side} mark")).to_have_text(["<b>", "%(pet)s", "</b>"])

    def select(start, end):
        field(entry).focus()
        field(entry).evaluate(f"field => field.setSelectionRange({start}, {end})")

    for key, place in (("Backspace", 18), ("Control+Backspace", 18), ("Delete", 11)):
        select(place, place)
        app.keyboard.press(key)
        expect(field(entry)).to_have_value(target)
    expect(entry.locator(".hint")).to_contain_text("whole")
    select(11, 11)
    app.keyboard.press("ArrowRight")
    app.wait_for_function("() => document.activeElement.selectionStart === 18")

    app.keyboard.press("Backspace")  # selects it
    app.keyboard.press("Backspace")
    expect(field(entry)).to_have_value("Füttere <b></b> jetzt")
    app.keyboard.press("Enter")
    expect(entry.get_by_role("alert")).to_contain_text("lacks %(pet)s")
    assert served(server, source) == target
    app.keyboard.type("sofort ")
    press(entry, "%(pet)s")
    press(entry, "Save")
    expect(app.locator("#target")).to_have_text("Füttere <b>sofort %(pet)s</b> jetzt")


def test_a_cited_segment_is_mended_where_it_is_cited(app, server):
    store(server, "The heron waits in 3 ponds.", "Der Reier wartet in 3 Teichen.")
    (passage,) = translate(app, "The heron waits in 5 ponds.")
    passage.get_by_text("Why this translation").click()
    cited = passage.locator(".evidence li").first
    press(cited, "Edit")
    field(cited).fill("Der Reiher wartet in 3 Teichen.")
    app.keyboard.press("Enter")
    expect(app.locator("#target")).to_have_text("Der Reiher wartet in 5 Teichen.")
    expect(field(cited)).to_be_focused()


def test_correcting_a_match_from_another_context_leaves_that_one_alone(app, server):
    store(server, "Bank", "Ufer", context="river")
    (entry,) = translate(app, "Bank")
    expect(field(entry)).to_have_value("Ufer")
    field(entry).fill("Sparkasse")
    press(entry, "Save")
    expect(app.locator("#target")).to_have_text("Sparkasse")
    assert served(server, "Bank", context="river") == "Ufer"


def test_the_memory_is_searched_mended_and_its_changes_undone(app, server):
    source = "Quince & pear"
    store(server, source, "Quitte und Birne", context=MARKUP)
    app.get_by_role("link", name="Memory").click()
    app.get_by_role("searchbox").fill("QUITTE")
    app.keyboard.press("Enter")
    expect(app.locator("#found")).to_contain_text("1 segment with")
    entry = app.locator("#entries .entry")
    field(entry).fill(f"Quitte {MARKUP}")
    press(entry, "Save")
    press(entry, "Save anyway")
    expect(app.locator("#status")).to_contain_text("Saved")
    press(entry, "History")
    expect(entry.locator(".versions .target")).to_have_text(
        [f"Quitte {MARKUP}", "Quitte und Birne"]
    )
    press(entry, "Use again")
    expect(field(entry)).to_have_value("Quitte und Birne")
    expect(entry.locator(".versions li").first).to_contain_text("Quitte und Birne")
    press(entry, "Remove")
    expect(entry).to_have_count(0)

    app.get_by_role("link", name="Changes").click()
    latest = app.locator("#change-list li").first
    expect(latest).to_contain_text("removal")
    expect(app.locator("#change-list")).to_contain_text(MARKUP)
    latest.get_by_role("button").click()
    expect(latest).to_contain_text("undo of")
    assert served(server, source, context=MARKUP) == "Quitte und Birne"
    assert app.locator("img, main script").count() == 0 and app.title() != "run"


def test_a_correction_teaches_a_term_which_is_named_and_can_be_rejected(app):
    first, second = translate(app, "The window is open.\nNobody may close the window.")
    field(first).fill(field(first).input_value().replace("Fenster", "Guckloch"))
    press(first, "Save")
    expect(app.locator("#status")).to_contain_text("Learned window → Guckloch")
    expect(field(second)).to_have_value(re.compile("Guckloch"))
    expect(second.locator(".term")).to_contain_text("The window is open.")
    press(second, "Reject window → Guckloch")
    expect(second.locator(".term")).to_have_count(0)

    app.get_by_role("link", name="Terms").click()
    app.get_by_label("Also those not in use").check()
    expect(app.locator("#term-list li", has_text="Guckloch")).to_contain_text("rejected")
    app.get_by_placeholder("Term", exact=True).fill(MARKUP)
    press(app, "Add")
    added = app.locator("#term-list li", has_text=MARKUP)
    added.get_by_role("button", name="Remove").click()
    expect(added).to_have_count(0)


def test_failed_and_risky_sentences_stand_out(app, engine, monkeypatch):
    verdicts = {
        "Mild": ("review", 0.1, ()),
        "Risky": ("review", 0.8, ("few of its words are known", MARKUP)),
        "Lost": ("failed", 1.0, ("it loops",)),
    }

    def judged(units, trace):
        passages = tuple(
            Passage(text, text, "model", status=status, risk=risk, reasons=reasons)
            for text, (status, risk, reasons) in verdicts.items()
        )
        return [Translation(units[0].text, passages=passages, status="failed", risk=1.0)]

    monkeypatch.setattr(engine, "translate", judged)
    mild, risky, lost = translate(app, "\n".join(verdicts))
    expect(app.locator("#counts")).to_have_text("1 failed · 2 to review")
    expect(risky.locator(".verdict")).to_contain_text(
        f"high risk 80% few of its words are known; {MARKUP}"
    )
    expect(lost.locator(".verdict")).to_contain_text("failed it loops")
    expect(field(lost)).to_have_value("")
    expect(mild).to_have_css("box-shadow", "none")
    expect(risky).not_to_have_css("box-shadow", "none")
    app.get_by_label("Riskiest first").check()
    expect(app.locator(".passage .source")).to_have_text(["Lost", "Risky", "Mild"])


def test_a_phone_needs_no_sideways_scrolling_and_no_small_taps(browser, server):
    source = f"Visit https://example.org/{'long' * 30} for <b>%s</b>"
    store(server, source, source.replace("Visit", "Besuche"))
    size = {"width": 360, "height": 700}
    with browser.new_context(viewport=size, is_mobile=True, has_touch=True) as phone:
        page = phone.new_page()
        page.goto(server.url)
        translate(page, source)
        for view, content in (("Review", ".entry"), ("Memory", ".entry"), ("Changes", "li")):
            page.get_by_role("link", name=view).tap()
            expect(page.locator(f"#{view.lower()}-view {content}").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
            heights = "all => all.map(each => each.offsetHeight)"
            assert (
                min(page.locator("button:visible, a, summary:visible").evaluate_all(heights)) >= 44
            )
            clipped = "all => all.filter(each => each.scrollHeight > each.clientHeight + 1).length"
            assert not page.locator(".editor textarea:visible").evaluate_all(clipped)


def test_the_page_asks_for_the_key(page, engine, serve):
    page.goto(serve(engine, "kéy").url)
    page.get_by_label("English").fill("Discard your changes")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("needs an API key")
    page.keyboard.type("kéy")
    page.keyboard.press("Enter")
    expect(page.locator("#target")).to_have_text("Ihre Änderungen verwerfen")


def test_markup_stays_text_on_the_saved_page(page, server):
    segment = {"source": f"Beware {MARKUP}", "target": f"Achtung {MARKUP}", "context": MARKUP}
    server.ask("POST", "/segments", segment)
    query = {"q": f"Beware {MARKUP}\nBeware of <img src=y>", "context": MARKUP}
    page.set_content(server.ask("POST", "/explain", query, {"Accept": "text/html"}).text)
    server.ask("DELETE", "/segments", segment)
    expect(page.locator("li").first).to_contain_text(f"Achtung {MARKUP}")
    assert page.locator("img, script").count() == 0


def test_a_page_of_another_origin_cannot_change_the_memory(page, engine, serve, server):
    other = serve(engine).url
    form = (
        f'<form method="post" action="{server.url}/segments?source=Forged&target=Falsch"><button>'
    )
    page.route(f"{other}/", lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(other)
    page.get_by_role("button").click()
    expect(page.locator("body")).to_contain_text("other origins may only translate")
    assert engine.store.segments.match("Forged") is None


def test_a_reviewer_switches_stores_and_decides_on_suggestions(page, engines, serve):
    server, faults = serve(engines, "k"), []
    page.on("pageerror", lambda error: faults.append(error))
    for q, s in (("Save", "Sauver"), ("Save", "Garder"), ("Drop %s", "Jeter"), (MARKUP, MARKUP)):
        fields = {"q": q, "s": s, "source": "en", "target": "fr", "api_key": "k"}
        assert server.ask("POST", "/suggest", fields).status == 200
    page.goto(f"{server.url}/#suggestions")
    page.get_by_label("API key").fill("k")
    page.get_by_label("API key").press("Enter")
    expect(page.locator("#suggestion-count")).to_have_text("No suggestion is waiting.")
    page.get_by_label("Languages").select_option("English → French")
    expect(page.locator("#waiting")).to_have_text("4")
    assert page.evaluate("sessionStorage.length") == 0

    entries = page.locator("#suggestion-list .entry")
    expect(entries.first).to_contain_text("The memory has: Enregistrer")
    field(entries.first).fill("An edit that goes with its suggestion")
    press(entries.first, "Reject")
    expect(entries).to_have_count(3)
    expect(field(entries.first)).to_have_value("Garder")
    page.keyboard.press("Enter")
    expect(entries).to_have_count(2)
    expect(entries.first).to_contain_text("It fails the checks")
    press(entries.first, "%s")
    press(entries.first, "Save")
    expect(field(entries)).to_have_count(1)
    expect(field(entries)).to_have_value(MARKUP)

    page.get_by_role("link", name="Review").click()
    translate(page, "Save")
    expect(page.locator("#target")).to_have_text("Garder")
    page.get_by_label("Languages").select_option("English → German")
    expect(page).to_have_title("PAEC: English to German")
    expect(page.locator("#source")).to_have_value("Save")
    assert "%s" in served(server, "Drop %s", target="fr", api_key="k") and not faults
