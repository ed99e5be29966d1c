import re

import pytest

import xbackend
from tests.helpers import ROOT
from xbackend.analysis.hazards import RULES
from xbackend.model.record import Status


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_rule_and_status_is_documented():
    assert re.findall(r"^\| `([\w-]+)` \|", page("hazards.md"), re.M) == list(RULES)
    assert not [status for status in Status if f"`{status}`" not in page("running.md")]


@pytest.mark.compiles
def test_the_example_probe_runs(tmp_path):
    for name, code in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)```", page("probes.md"), re.M | re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    run = xbackend.run(suite=tmp_path, out=tmp_path / "run")
    assert not run.failed
    assert [record.grade for record in run.records] == ["transformed", "stable", None]
