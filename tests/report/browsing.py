"""What the tests in Chromium share. Without Playwright, importing this skips a test file."""

# ruff: noqa: E402
import os
from contextlib import ExitStack, contextmanager

import pytest

IS_REQUIRED = os.environ.get("XBACKEND_REQUIRE_BROWSER") == "1"
if not IS_REQUIRED:
    pytest.importorskip("playwright", reason="needs Playwright, from the dev extra")

from playwright.sync_api import Error, expect

from benchmarks.browser import DRAWN, chromium
from xbackend.report.page import render_runs

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
expect.set_options(timeout=30_000)


@contextmanager
def watched_tab():
    """A tab whose `faults` are its console's messages, its errors, its dialogs and its requests."""
    with ExitStack() as stack:
        try:
            browser = stack.enter_context(chromium())
        except Error as error:
            if IS_REQUIRED:
                raise
            cause = error.message.partition("\n")[0]
            pytest.skip(f"needs Chromium, on PATH or in XBACKEND_CHROMIUM: {cause}")
        page = browser.new_page()
        page.faults = []
        page.on("console", lambda message: page.faults.append(message.text))
        page.on("pageerror", lambda error: page.faults.append(error.stack))
        page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda each: each.is_navigation_request() or page.faults.append(each.url))
        yield page


def opened(tab, file, route="", viewport=LAPTOP):
    tab.goto("about:blank")
    tab.set_viewport_size(viewport)
    tab.goto(f"{file.as_uri()}#/{route}")
    tab.wait_for_selector(DRAWN)
    return tab


def saved(folder, *runs):
    (folder / "page.html").write_text(render_runs(runs), encoding="utf-8")
    return folder / "page.html"


def arrived(page, route):
    expect(page.locator("main")).to_have_attribute("data-route", route)
