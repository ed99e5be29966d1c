"""A frontend is one folder. One from another package is run, cached, reported and charted like our own."""

import ast
import json

import pytest

import xbackend
from tests.helpers import ROOT, cli
from tests.outside_frontend import install
from tests.page_helpers import Page
from xbackend.analysis.hazards import RULES
from xbackend.analysis.hazards.alignment import UNALIGNED
from xbackend.errors import ToolError
from xbackend.frontends.base import probe_compiler
from xbackend.frontends.private_names import PrivateNames
from xbackend.model.frontend import backends, frontends, is_frontend
from xbackend.predicting.prices import LAUNCH_RULES

pytestmark = pytest.mark.compiles


@pytest.fixture
def command(tmp_path):
    """xbackend with the frontend installed, in a folder with a new probe."""
    site = install(tmp_path / "site")

    def run(*words, **variables):
        return cli(*words, cwd=tmp_path, PYTHONPATH=str(site), **variables)

    assert "suite/ptx/line.ptx" in run("new", "line").stdout
    return run


def cells(command, *words, **variables):
    line = ("run", "--suite", "suite", "--backend", "ptx", "--no-gpu", "--out", "run", "--json", *words)
    done = command(*line, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["cells"]


@pytest.mark.exhaustive
def test_it_runs_with_its_options_and_is_reported_and_charted_even_once_it_is_gone(command, tmp_path):
    found = cells(command, "--no-predict", "--set", "n=256,512,1024,load_through_l1=true,false")
    assert [(each["backend"], each["grade"]) for each in found] == [("ptx", "stable")] * 6
    assert {each["simulated"] for each in found} == {"verified"}
    assert len({each["code_sha256"] for each in found}) == 2
    (lacking,) = cells(command, "--set", "fast_math=true")
    assert lacking["cause"] == "ptx has no switch for fast_math"
    assert "--def-load-cache" in command("list", "--suite", "suite").stdout

    assert command("report", "run").returncode == 0
    with_it = (tmp_path / "run/report.html").read_text()
    xbackend.write_report(tmp_path / "run")
    assert "| probe | ptx |" in (tmp_path / "run/report.md").read_text()
    assert "xbackend-ptx 1.0" in (tmp_path / "run/report.md").read_text()
    for page in map(Page, (with_it, (tmp_path / "run/report.html").read_text())):
        plots = [plot for route in page.routes for plot in page.blocks(route, "plot")]
        series = [each for plot in plots for measure in plot["measures"] for each in measure["series"]]
        # The built-in frontends and Inductor have the first styles.
        assert {(each["label"], each["style"]) for each in series} >= {("ptx/plain", len(backends()) - 1)}


@pytest.mark.exhaustive
def test_its_builds_are_cached_until_its_source_its_variables_or_it_itself_changes(command, tmp_path):
    def built(**variables):
        (cell,) = cells(command, "--no-simulate", **variables)
        return cell

    first = built()
    (again,) = cells(command)
    assert (first["cached"], again["cached"]) == (False, True) and again["predicted_us"]
    steered = built(PTX_FRONTEND_FLAGS="-O0")
    assert not steered["cached"] and steered["environment"] != first["environment"]
    assert steered["code_sha256"] != first["code_sha256"]
    with (tmp_path / "site/xbackend_ptx/probes.py").open("a") as module:
        module.write("# edited\n")
    assert not built()["cached"]
    source = tmp_path / "suite/ptx/line.ptx"
    source.write_text(source.read_text().replace("%r3, 4;", "%r3, 128;"))
    assert built()["hazards"] == ["uncoalesced"]

    (tmp_path / "k.sass").write_text(
        command("show", "run", f"line,environment={first['environment']}", "--stage", "sass").stdout
    )
    (kernel,) = json.loads(command("analyze", "k.sass", "--json").stdout)["kernels"]
    assert kernel["origin"] == "ptx" and kernel["hazards"][0]["remedy"].startswith("multiply %tid.x")


def test_it_adds_no_row_to_a_probe_that_lacks_it_and_a_broken_one_costs_only_itself(command, tmp_path):
    for backend in ("cuda", "triton", "numba"):
        (tmp_path / "suite" / backend / "line.py").unlink()
    line = ("run", "--suite", "suite", "--no-gpu", "--set", "num_warps=2,fast_math=true", "--json")

    def planned():
        done = command(*line)
        return [each["backend"] for each in json.loads(done.stdout)["cells"]], done.stderr

    assert planned()[0] == ["cuda", "triton", "numba", "ptx"]
    (tmp_path / "suite/ptx/line.py").unlink()
    assert planned()[0] == ["cuda", "triton", "numba"]
    (tmp_path / "site/xbackend_ptx/__init__.py").write_text("import no_such_compiler")
    names, said = planned()
    assert len(names) == 3 and "skipped the frontend ptx (ModuleNotFoundError" in said


def test_nothing_outside_a_frontends_folder_names_it():
    names = {module for each in frontends().values() for module in each.modules}
    for path in (ROOT / "xbackend").rglob("*.py"):
        if "frontends" not in path.parts:
            nodes = ast.walk(ast.parse(path.read_text()))
            assert not names & {each.value for each in nodes if isinstance(each, ast.Constant)}, path


@pytest.mark.parametrize("name", [name for name in backends() if is_frontend(name)])
def test_each_of_ours_has_a_remedy_for_every_rule_and_for_no_other(name):
    frontend = backends()[name]
    remedies = frontend.remedies
    assert (
        {each for each in remedies if ":" not in each}
        == {each.split(":")[0] for each in remedies}
        == {*RULES, *LAUNCH_RULES, *([UNALIGNED] if name in ("triton", "gluon", "helion") else [])}
    )


@pytest.mark.parametrize("name", ["triton", "numba"])
def test_its_private_names_exist_and_a_missing_one_is_named(name):
    places = probe_compiler(name).PRIVATE.places
    PrivateNames(places, ToolError).check()
    for place in places.values():
        with pytest.raises(ToolError, match=r"it has no .*_gone"):
            PrivateNames({"renamed": f"{place}_gone"}, ToolError).check()
