"""No output replaces a user's file, and each replaces its own earlier self."""

import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import xbackend
from tests.helpers import REFERENCE, ROOT, cli_here, loop_listing
from xbackend.cli.app import app
from xbackend.testing.snapshot import check_snapshot
from xbackend.toolchain.calibrations import calibration_for, check_calibration_target, save_calibration
from xbackend.toolchain.outputs import checked_target

SASS = loop_listing(["FADD R4, R4, R2"])
KERNEL = "__global__ void k(float* x) { x[0] = %d; }"
REFUSAL = "that xbackend wrote; write somewhere else, or delete it first"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "run")


@pytest.mark.parametrize(
    "words",
    [
        "analyze mine --html mine",
        "analyze absent --html link",
        "diff absent absent --html mine",
        "inspect --html mine absent.cu",
        "inspect --html mine absent.py",
        "fusion absent.py:f --html mine",
        "report absent --html mine",
        "report absent --markdown mine",
        "report absent --csv link",
    ],
)
def test_a_users_file_is_refused_before_the_input_is_read(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text(SASS)
    (tmp_path / "link").symlink_to("mine")
    assert REFUSAL in str(CliRunner().invoke(app, words.split()).exception)
    assert (tmp_path / "mine").read_text() == SASS


def test_the_refusal_is_one_line_and_bad_usage(tmp_path):
    (tmp_path / "x.sass").write_text(SASS)
    done = cli_here("analyze", "x.sass", "--html", "x.sass", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and "'x.sass'" in done.stderr


@pytest.mark.parametrize(
    "content",
    [
        (ROOT / "tests/ncu_pages/raw.csv").read_bytes(),
        b"run,probe,time_us\n1,gelu,3\n",
        b"# xbackend report: my notes\n\nIt said 3 cells of 1 probe: fine.\n",
        b"<!doctype html>\n<html>\n<title>About xbackend</title>\n",
        b"Notes\n# xbackend report: run\n\n3 cells of 1 probe: 3 timed, 0 failed.\n",
        b"\x7fELF\0\xff",
        b"\n",
    ],
    ids=range(7),
)
def test_a_look_alike_stops_every_format(run, content):
    (run / "report.csv").write_bytes(content)
    with pytest.raises(xbackend.UsageError, match=REFUSAL):
        xbackend.write_report(run)
    assert [path.read_bytes() for path in run.glob("report.*")] == [content]


def test_reports_replace_empty_files_and_reports(run, tmp_path):
    (run / "report.html").touch()
    first = {path: path.read_bytes() for path in xbackend.write_report(run).values()}
    for path, content in first.items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert {path: path.read_bytes() for path in xbackend.write_report(run).values()} == first
    (tmp_path / "x.sass").write_text(SASS)
    xbackend.analyze(tmp_path / "x.sass", html=run / "report.html")
    assert "x.sass" in (run / "report.html").read_text()
    assert checked_target(shutil.copy(REFERENCE / "report.md", tmp_path)) == tmp_path / "report.md"


@pytest.mark.compiles
def test_saved_code_and_snapshots(tmp_path):
    one, two = (xbackend.inspect(KERNEL % value) for value in (1, 2))
    ptx, sass = one.save(tmp_path / "code")
    assert two.save(tmp_path / "code") == [ptx, sass] and sass.read_text() == two.kernels[0].sass
    sass.write_text(SASS)
    with pytest.raises(xbackend.UsageError, match=REFUSAL):
        one.save(tmp_path / "code")
    with pytest.raises(xbackend.UsageError, match=REFUSAL):
        check_snapshot(one, sass, True, "")
    assert (ptx.read_text(), sass.read_text()) == (two.kernels[0].ptx, SASS)
    refusal = CliRunner().invoke(app, ["fusion", "absent.py:f", "--out", str(sass / "code")]).exception
    assert "is not a folder" in str(refusal)


def test_a_calibration_replaces_only_a_calibration(tmp_path):
    shutil.copy(ROOT / "xbackend/calibrations/sm_90.json", tmp_path)
    other = replace(calibration_for("sm_90"), gpu="another")
    path = save_calibration(other, tmp_path)
    assert "another" in path.read_text() and save_calibration(other, tmp_path) == path
    path.write_text('{"arch": "sm_90", "tile": 128}')
    with pytest.raises(xbackend.UsageError, match=REFUSAL):
        check_calibration_target("sm_90", tmp_path)
    with pytest.raises(xbackend.UsageError, match=REFUSAL):
        save_calibration(other, tmp_path)
    assert "tile" in path.read_text()
