"""Shape snapshots for pytest. Every test run on the machine imports this, so it imports nothing else."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest

_UPDATE = "--update-shapes"
_NAME_WIDTH = 100


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("xbackend").addoption(_UPDATE, action="store_true", help="write shape snapshots anew")


@pytest.fixture
def shape_snapshot(request: pytest.FixtureRequest) -> Callable[..., None]:
    """shape_snapshot(result, name="") checks the kernels of any result against its stored shape."""
    uses: Counter[str] = Counter()

    def check(result: Any, name: str = "") -> None:
        __tracebackhide__ = True
        from xbackend.testing.snapshot import check_snapshot

        uses[name] += 1
        test = request.node.nodeid.partition("::")[2].replace("::", ".")
        parts = (test, name, str(uses[name]) if uses[name] > 1 else "")
        path = (
            request.path.parent
            / "__shapes__"
            / request.path.stem
            / f"{_file_name('.'.join(filter(None, parts)))}.txt"
        )
        check_snapshot(result, path, request.config.getoption(_UPDATE), f"pytest {_UPDATE}")

    return check


def _file_name(text: str) -> str:
    """Different for different tests, and valid on every system."""
    safe = re.sub(r"[^\w.\[\]-]", "_", text, flags=re.ASCII)[:_NAME_WIDTH]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
