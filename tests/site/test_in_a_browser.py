"""The whole book in Chromium, served from loopback. Every other address is blocked."""

import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from nodegen.publish.book import Book

BOOK = Book(Path(__file__).parents[2])
PHONE = {"width": 390, "height": 800}
# Elements that reach past the window's edge, unless a box around them scrolls.
OVERFLOWING = """() => [...document.querySelectorAll('article *')].filter(element => {
    if (!element.checkVisibility() || element.closest('mjx-assistive-mml')) return false;
    if (element.getBoundingClientRect().right <= innerWidth + 1) return false;
    for (let box = element.parentElement; box.tagName != 'ARTICLE'; box = box.parentElement)
        if (getComputedStyle(box).overflowX == 'auto') return false;
    return true;
}).map(element => element.outerHTML.slice(0, 200))"""
# Dollar signs and TeX commands that were never made into formulas.
RAW_TEX = r"""() => {
    const copy = document.querySelector('article').cloneNode(true);
    copy.querySelectorAll('pre, code, mjx-container, script').forEach(part => part.remove());
    return copy.textContent.match(/.{0,30}(\$|\\[a-zA-Z(\[]).{0,30}/g) ?? [];
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(quick_site):
    handler = partial(QuietHandler, directory=quick_site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def visit(browser, address):
    """Opens a page. The test fails if the page errs, misses a file or asks another host."""
    page, problems = browser.new_page(), []

    def block(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(address), block)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("response", lambda got: got.status >= 400 and problems.append(f"missing: {got.url}"))

    def open_page(name):
        page.goto(address + name)
        page.evaluate("async () => { await window.MathJax?.startup?.promise; }")
        return page

    yield open_page
    page.close()
    assert problems == []


@pytest.mark.parametrize("name", BOOK.pages())
def test_a_page_renders_and_fits_a_phone(visit, name):
    page = visit(f"{name}.html")
    assert page.locator("article h1").count() == 1
    assert page.locator("mjx-merror").evaluate_all("all => all.map(e => e.textContent)") == []
    assert page.evaluate(RAW_TEX) == []
    assert page.locator("article img:not([alt]), article img[alt='']").count() == 0
    page.set_viewport_size(PHONE)
    page.evaluate("document.querySelectorAll('article details').forEach(d => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(OVERFLOWING) == []


@pytest.mark.parametrize("name", sorted(BOOK.notebooks().keys() - {"your_model"}))
def test_every_slider_changes_its_figure_by_keyboard(visit, name):
    page = visit(f"{name}.html")
    sliders = page.locator(".nodegen-slider:visible").all()
    assert sliders or name == "index"
    for slider in sliders:
        for control in slider.locator("input").all():
            seen = set()
            for key in ("Home", "ArrowRight", "End"):
                control.press(key)
                seen.add(slider.locator("img").get_attribute("src"))
                assert slider.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)")
            assert len(seen) > 1, control.get_attribute("aria-label")
    assert page.url.endswith(f"{name}.html")


def test_links_and_launch_targets_resolve(visit, address, quick_site):
    text_of = cache(lambda path: (quick_site / path).read_text("utf-8"))
    for name in BOOK.pages():
        page = visit(f"{name}.html")
        links = page.locator("a[href]").evaluate_all("all => all.map(a => a.href)")
        for link in (urlsplit(link) for link in links if link.startswith(address)):
            path = unquote(link.path[1:])
            assert (quick_site / path).is_file(), (name, path)
            assert not link.fragment or f'id="{unquote(link.fragment)}"' in text_of(path), (
                name,
                link,
            )
        if name in BOOK.notebooks():
            binder, colab = page.locator(".launch a").evaluate_all("all => all.map(a => a.href)")
            assert (BOOK.root / binder.split("example/book/0123abc?urlpath=lab/tree/")[1]).is_file()
            assert (quick_site / "colab" / colab.split("example/book/blob/notebooks/")[1]).is_file()


def test_the_menu_works_on_a_phone(visit):
    page = visit("index.html")
    page.set_viewport_size(PHONE)
    page.locator(".primary-toggle:visible").first.click()
    page.locator("dialog[open] a[href='claims.html']").click()
    page.wait_for_url("**/claims.html")
    assert page.locator("table.claims").count() > 3


def test_search_finds_a_chapter(visit):
    page = visit("search.html?q=Gautschi")
    assert page.wait_for_selector("#search-results a[href^='preliminaries.html']")
