"""A plain scripts/test loads this plugin. It leaves out the slow kinds of test, unless tests are selected."""

import pytest

SLOW = ("browser", "docs", "exhaustive", "packaging", "process")


def _selects_tests(config):
    return any(config.getoption(name, None) for name in ("file_or_dir", "keyword", "markexpr", "lf"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not _selects_tests(config):
        slow = {item for item in items if any(map(item.get_closest_marker, SLOW))}
        config.hook.pytest_deselected(items=[item for item in items if item in slow])
        items[:] = [item for item in items if item not in slow]


def pytest_terminal_summary(terminalreporter, config):
    """With several workers, pytest itself does not say that tests were deselected."""
    if not _selects_tests(config):
        terminalreporter.line(f"`scripts/test --all` adds the tests marked {', '.join(SLOW)}.")
