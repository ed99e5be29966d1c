"""Chromium, for the page's tests, its benchmark and its picture."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# The page sets this once it has drawn a view.
DRAWN = "main[data-route]"


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one that XBACKEND_CHROMIUM names, one on PATH, or Playwright's own."""
    on_path = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("XBACKEND_CHROMIUM") or next(filter(None, on_path), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()
