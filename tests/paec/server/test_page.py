"""Both pages, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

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
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()


def translate(page, text):
    page.get_by_label("English").fill(text)
    page.get_by_role("button", name="Translate").click()


def test_a_user_translates_sees_the_sources_and_corrects(page, server):
    messages, urls = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(error))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url)
    translate(page, "The dashboard is very large.\nChanges have been saved.")
    expect(page.locator("#target")).to_contain_text("Schaltzentrale")
    first, second = page.locator(".passage").all()
    expect(first.locator("li").first).to_contain_text("memory.en:6")
    first.locator(".token.changed").first.hover()
    expect(page.locator(".card:visible")).to_contain_text("the model alone")
    expect(second).to_contain_text("Exact match")

    second.get_by_label("Correction").fill("Not saved yet")
    first.get_by_label("Correction").fill(f"Voll {MARKUP}")
    first.get_by_role("button", name="Save correction").click()
    expect(page.locator("#target")).to_contain_text(f"Voll {MARKUP}")
    expect(first.locator("li")).to_contain_text(MARKUP)
    expect(second.get_by_label("Correction")).to_have_value("Not saved yet")
    assert page.locator("img, main script").count() == 0 and page.title() != "run"

    first.get_by_role("button", name="Remove").click()
    expect(page.locator("#target")).to_contain_text("Schaltzentrale")
    assert not messages
    assert all(url.startswith(server.url) for url in urls)


def test_the_page_asks_for_the_key(page, engine, serve):
    page.goto(serve(engine, "key").url)
    translate(page, "Discard your changes")
    expect(page.locator("#status")).to_contain_text("needs an API key")
    page.get_by_label("API key").fill("key")
    page.get_by_label("English").press("Control+Enter")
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
