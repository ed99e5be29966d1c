"""The browser's fixtures. They import Playwright late, since the other tests here run without it."""

from functools import partial

import pytest


@pytest.fixture(scope="module")
def tab():
    from tests.report.browsing import watched_tab

    with watched_tab() as page:
        yield page


@pytest.fixture
def visit(tab):
    """Opens a page's file. The test fails on a console error, a dialog or a request."""
    from tests.report.browsing import opened

    tab.faults.clear()
    yield partial(opened, tab)
    assert not tab.faults
