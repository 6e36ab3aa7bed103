"""Headless Chromium, at the widths of a desktop and of a phone."""

from pathlib import Path

import pytest
from support import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(params=[(1280, 800), (390, 700)], ids=["desktop", "phone"])
def visit(browser, request):
    """Open a file. A console message, a request for anything else, or a page wider than the screen fails the test."""
    width, height = request.param
    page, faults = browser.new_page(viewport={"width": width, "height": height}), []
    page.set_default_timeout(10_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: r.url.startswith("data:") or r.is_navigation_request() or faults.append(r.url))

    def check_width():
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append(f"{page.url} is wider than the screen")

    def go(path):
        page.goto(Path(path).resolve().as_uri())
        check_width()
        return page

    yield go
    check_width()
    page.close()
    assert faults == []
