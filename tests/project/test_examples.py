"""The examples that need no GPU, and `new`. tests/gpu runs the others."""

import shutil
import subprocess
import sys

import pytest

import xbackend
from tests.helpers import ROOT, cli_here, environment


@pytest.mark.compiles
@pytest.mark.docs
@pytest.mark.parametrize(
    ("arguments", "signs"),
    [
        ("inspect_kernels.py", ("BLOCK=1024", "fp64", "uncoalesced")),
        ("check_fusion.py", ("did not fuse", "check_fusion.py:14", "largest = y.max().item()")),
        ("new_probe.py", ("triton/affine.py", "3 cells", "all keep the shape of plain")),
        ("-m pytest -p xbackend.pytest_plugin test_shapes.py --update-shapes", ("2 passed",)),
    ],
)
def test_example(arguments, signs, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    line = [sys.executable, *arguments.split()]
    done = subprocess.run(
        line, cwd=folder, capture_output=True, text=True, env=environment(CUDA_VISIBLE_DEVICES="")
    )
    assert done.returncode == 0 and "cannot be sent" not in done.stderr, done.stdout + done.stderr
    assert [sign for sign in signs if sign not in done.stdout] == []


def test_new_overwrites_nothing(tmp_path):
    assert "xbackend run affine --suite suite" in cli_here("new", "affine", cwd=tmp_path).stdout
    (probe,) = xbackend.list_probes(tmp_path / "suite")
    assert (probe.name, probe.backends) == ("affine", ("cuda", "triton", "numba"))
    (tmp_path / "suite/triton/mine.py").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    for name, cause in (("mine", "exists already"), ("../up", "cannot call"), ("_helper", "cannot call")):
        done = cli_here("new", name, cwd=tmp_path)
        assert (done.returncode, cause in done.stderr) == (2, True)
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / "suite/triton/mine.py").read_text() == "kept"
