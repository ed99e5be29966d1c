"""The tiers of this suite, and its runs that need the GPU to themselves, on tests that stand in for ours."""

import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, environment
from tests.quick import SLOW

pytestmark = pytest.mark.process
PLUMBING = ("__init__", "alone_first", "conftest", "quick")
TIERED = "import pytest\ndef test_plain(): pass\n" + "".join(
    f"@pytest.mark.{name}\ndef test_{name}(): pass\n" for name in SLOW
)
NOTING = """
import time, pytest
from functools import partial

def note(event):
    with open("events", "a") as events:
        events.write(event + "\\n")

def run(name, out):
    note(f"start-{name}")
    time.sleep(0.5)
    note(f"end-{name}")
    if name == "faulty":
        raise RuntimeError("no counters today")
    return name, out.parent.is_dir()

@pytest.fixture(scope="module", autouse=True)
def uses_the_gpu():
    note("other")

@pytest.mark.parametrize("number", range(6))
def test_other(number):
    note("other")
"""
ALONE = """
@pytest.mark.alone(work=partial(run, "good"))
def test_good(done_alone):
    assert done_alone == ("good", True)

@pytest.mark.alone(work=partial(run, "faulty"))
def test_faulty(done_alone):
    pass

@pytest.mark.skip
@pytest.mark.alone(work=partial(run, "skipped"))
def test_skipped(done_alone):
    pass
"""


@pytest.fixture
def scripts_test(tmp_path):
    """scripts/test in a checkout that has none of our tests, and this Python as its .venv."""
    for name in ("pyproject.toml", "scripts/test", *(f"tests/{each}.py" for each in PLUMBING)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, line in {"scripts/venv": "", ".venv/bin/python": f'exec "{sys.executable}" "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)

    def run(arguments, **files):
        for name, text in files.items():
            (tmp_path / f"tests/{name}.py").write_text(text)
        line, variables = [tmp_path / "scripts/test", *arguments.split()], environment()
        variables = {name: value for name, value in variables.items() if not name.startswith("PYTEST_")}
        return subprocess.run(line, env=variables, capture_output=True, text=True, timeout=300).stdout

    return run


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        ("", 1),
        ("-n0 --all", 1 + len(SLOW)),
        ("tests/test_a.py", 1 + len(SLOW)),
        ("tests/test_a.py::test_exhaustive", 1),
        ("-n0 -m browser", 1),
        ("-n0 -k packaging", 1),
    ],
)
def test_only_a_run_that_selects_nothing_leaves_tests_out(scripts_test, arguments, passed):
    said = scripts_test(arguments, test_a=TIERED)
    assert f" {passed} passed" in said and ("--all` adds" in said) == (not arguments)


@pytest.mark.parametrize("arguments", ["-n0", "-n3", "-n2 --dist loadfile"])
def test_work_that_needs_the_gpu_alone_is_done_once_and_before_all_else(scripts_test, arguments, tmp_path):
    said = scripts_test(arguments, test_a=NOTING, test_z=NOTING + ALONE)
    assert " 13 passed, 1 skipped, 1 error" in said and "no counters today" in said
    events = (tmp_path / "events").read_text().split()
    assert events[:4] == ["start-good", "end-good", "start-faulty", "end-faulty"]
    assert set(events[4:]) == {"other"}
