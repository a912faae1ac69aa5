"""The page in Chromium, against the running command, on synthetic hosts."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import unavailable
from tests.review.reviews import HOSTILE, hosts, rows_of, running_review, write_table

HOSTILE_HOST = "hostile.example"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        unavailable("chromium is not on PATH")
    # The browser's own background requests must find no name.
    options = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    """The address of a review that starts with no labels, and its file of answers."""
    folder, table = tmp_path_factory.mktemp("review"), hosts()
    rest = [""] * (len(table.hosts) - 1)
    write_table(
        folder / "hosts.csv",
        hosts(hosts=(HOSTILE_HOST, *table.hosts[1:])),
        terms=["text: <i>a link: <b>.example", *(terms.decode() for terms in table.terms[1:])],
        **{field: [HOSTILE + "w" * 900, *rest] for field in ("title", "snippet", "addresses")},
    )
    with running_review(folder) as (_, address):
        yield address, folder / "answers.csv"


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1100, "height": 720}) as page:
        page.set_default_timeout(60_000)
        yield page


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_keys_alone_lead_from_no_labels_to_a_model(page, review):
    address, answers = review
    page.goto(address)
    expect(page.locator(".hint")).to_contain_text("needs a few spam hosts")
    page.keyboard.type("/casino")  # Its s and n must answer nothing.
    press(page, "Enter")
    shown = []
    for key in "snkS":
        shown.append(page.inner_text("h1"))
        press(page, key)
    press(page, "u")

    assert page.inner_text("h1") == shown[-1]
    assert [tuple(row.values()) for row in rows_of(answers.read_text())] == [
        *zip(shown[:3], ["spam", "normal", ""], strict=True)
    ]
    expect(page.locator("#progress")).to_contain_text("1 spam and 1 normal")
    for _ in range(200):  # The model learns in the background.
        page.goto(address)
        if page.locator(".reasons").count():
            break
    expect(page.locator(".reasons")).to_contain_text("spam.")


def test_a_held_or_hasty_key_answers_only_the_host_that_was_shown(page, review):
    address, answers = review
    page.goto(address)
    before, host = answers.read_text(), page.inner_text("h1")
    with page.expect_navigation():
        page.evaluate(
            """[{key: "s", repeat: true}, {key: "s", ctrlKey: true}, {key: "n"}, {key: "s"}]
            .forEach((init) => dispatchEvent(new KeyboardEvent("keydown", init)))"""
        )
    assert answers.read_text() == f"{before}{host},normal\n"
    press(page, "u")


def test_a_hostile_page_is_shown_as_text_and_nothing_of_it_is_fetched(page, review):
    address, requests = review[0], []
    page.on("request", lambda request: requests.append(request.url.removeprefix(address)))
    page.goto(f"{address}?host={HOSTILE_HOST}", wait_until="networkidle")

    expect(page.locator("blockquote h2")).to_contain_text(HOSTILE.partition("\u202e")[0])
    expect(page.locator(".links")).to_have_text("<b>.example")
    assert page.locator("article :is(script, img, a)").count() == 0
    assert page.title() == "Spamicity review"
    assert set(requests) == {f"?host={HOSTILE_HOST}", "page.css", "page.js"}
    for width in (1100, 380):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_another_site_in_the_same_browser_can_neither_read_nor_post(page, review, tmp_path):
    address, answers = review
    before, target = answers.read_text(), f"{address}answer?host={HOSTILE_HOST}&answer=normal"
    (tmp_path / "index.html").write_text(
        f'<iframe src="{address}"></iframe><form method="post" action="{target}"><button>'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other_site:
        threading.Thread(target=other_site.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{other_site.server_port}/")
        finally:
            other_site.shutdown()
    fetch = "([url, init]) => fetch(url, init).then((reply) => reply.text(), () => '')"

    assert page.frames[1].locator(".answers").count() == 0
    assert page.evaluate(fetch, [address, {}]) == ""
    page.evaluate(fetch, [target, {"method": "POST", "mode": "no-cors"}])
    with page.expect_navigation() as navigation:
        page.click("button")
    assert (navigation.value.status, answers.read_text()) == (403, before)
