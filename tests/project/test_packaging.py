"""Installed copies, with their own dependencies, run outside the checkout."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement

from tests.helpers import FRONTENDS, REFERENCE, ROOT, nvcc, reference_run
from tests.profiles import write_trace

pytestmark = [pytest.mark.compiles, pytest.mark.packaging]
UV = (sys.executable, "-m", "uv", "--quiet")
# Runs each command in one process, and prints its exit status and output.
COMMANDS = """
import contextlib, io, json, sys
from xbackend.cli import main
results = []
for line in json.loads(sys.argv[1]):
    sys.argv, said, status = ["xbackend", *line], io.StringIO(), 0
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit as end:
            status = end.code
    results.append([status, " ".join(said.getvalue().split())])
print(json.dumps(results))
"""


def attempt(*line, cwd, **variables):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(line, cwd=cwd, env=own | variables, capture_output=True, text=True)


def call(*line, cwd):
    done = attempt(*line, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(*arguments, cwd):
    call(*UV, "pip", "install", "--python", ".venv", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("xbackend", "kernels", "install"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for line in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        call("git", *line.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout):
    """uv builds it from the sdist, so that must be whole too."""
    call(*UV, "build", cwd=checkout)
    (built,) = checkout.glob("dist/*.whl")
    return built


def contents(wheel):
    """A wheel's files of code, and its requirements that are no extra's."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = message_from_bytes(archive.read(next(name for name in names if name.endswith("METADATA"))))
    required = {Requirement(each) for each in metadata.get_all("Requires-Dist") if "extra ==" not in each}
    return {name for name in names if ".dist-info" not in name}, required


def test_each_edition_has_the_whole_code_and_follows_the_projects_dependencies(checkout, wheel, tmp_path):
    files, complete = contents(wheel)
    assert {name.split("/")[0] for name in files} == {"xbackend"}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert complete == set(map(Requirement, declared))
    for edition in ("light", "cuda12"):
        call(*UV, "build", "--wheel", f"install/{edition}", "--out-dir", tmp_path / edition, cwd=checkout)
    light, cuda12 = (contents(*tmp_path.glob(f"{edition}/*.whl")) for edition in ("light", "cuda12"))
    assert light[0] == cuda12[0] == files
    assert light[1] == {each for each in complete if str(each.marker) != 'sys_platform == "linux"'}
    assert {each.name for each in complete} - {each.name for each in cuda12[1]} == {"cuda-toolkit"}
    assert not any("13" in extra for each in cuda12[1] for extra in each.extras)


def check_the_light_install(folder):
    listed = call(*UV, "pip", "freeze", "--python", ".venv", cwd=folder)
    assert not any(name in listed for name in ("torch", "triton", "numba", "nvcc"))
    cell = reference_run().cell("bank_conflict/cuda/strided@stride=32,step=1")
    (folder / "dump").write_bytes(gzip.decompress((REFERENCE / cell.artifacts[0].files["sass"]).read_bytes()))
    nvcc(folder, "__global__ void halve(float* x) { x[threadIdx.x] /= 2; }")
    write_trace(folder / "trace.json")
    (folder / "script.py").write_text("def f(x): return x")
    reading = {
        "analyze dump --block 256 --html dump.html": "bank-conflict",
        "analyze kernel.cubin": "halve",
        "diff kernel.cubin kernel.cubin --check --json": "halve",
        "profile trace.json --html trace.html": "misaligned-matmul",
        "show run": "dependent_fma",
        "report run --html run.html --csv run.csv": "run.html",
        "list": "histogram",
        "doctor": "`pip install .`",
    }
    compiling = (
        *("run gelu", "decide gelu", "inspect script.py", "profile script.py", "limits", "calibrate"),
        *("fusion script.py:f --input float32:8", "simulate kernel.cubin --grid 1 --block 32"),
        "diff kernel.cubin kernel.cubin --grid 1 --block 32",
    )
    (folder / "run").symlink_to(ROOT / "tests/stored/format-1")
    lines = [*reading, *compiling]
    printed = call(".venv/bin/python", "-c", COMMANDS, json.dumps([*map(str.split, lines)]), cwd=folder)
    for line, (status, said) in zip(lines, json.loads(printed), strict=True):
        assert status == (0 if line in reading else 2), (line, said)
        assert reading.get(line, "`pip install .`") in said, (line, said)


def test_a_light_install_reads_and_then_a_git_install_and_a_wheel_both_run(
    checkout, wheel, tmp_path, steady_headers
):
    call(*UV, "venv", "--python", sys.executable, cwd=tmp_path)
    install(f"git+file://{checkout}#subdirectory=install/light", cwd=tmp_path)
    check_the_light_install(tmp_path)
    # A fresh install first compiles the time model's loops, so only one of the two predicts.
    for source, depth, *more in ((f"git+file://{checkout}", "7", "--no-predict"), (str(wheel), "6")):
        install(source, cwd=tmp_path)
        arguments = ("run", "dependent_fma", "--variant=asm", f"--set=depth={depth}", "--json", *more)
        cells = json.loads(call(".venv/bin/xbackend", *arguments, cwd=tmp_path))["cells"]
        assert [(cell["backend"], cell["grade"], cell["cached"]) for cell in cells] == [
            (backend, "stable", False) for backend in FRONTENDS
        ]
        call(".venv/bin/xbackend", "report", "results/raw", "--html", "page.html", cwd=tmp_path)
        assert "DecompressionStream" in (tmp_path / "page.html").read_text()
    assert wheel.name in call(*UV, "pip", "freeze", "--python", ".venv", cwd=tmp_path)
    call(*UV, "pip", "uninstall", "--python", ".venv", "xbackend-gpu", cwd=tmp_path)
    assert not [*tmp_path.glob(".venv/lib/*/site-packages/xbackend*"), *tmp_path.glob(".venv/bin/xbackend")]
    shutil.rmtree(tmp_path / ".venv")


def test_the_pip_that_came_with_python_3_12_chooses_torch_before_its_cuda(wheel, tmp_path):
    call(*UV, "venv", "--python", sys.executable, cwd=tmp_path)
    install("--link-mode", "copy", "pip==23.2.1", cwd=tmp_path)
    said = call(".venv/bin/python", "-m", "pip", "install", "--dry-run", wheel, cwd=tmp_path)
    assert "Would install" in said and "multiple versions of torch" not in said


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    """An environment that can build the project, and the version.py of a torch in it."""
    folder = tmp_path_factory.mktemp("builder")
    call(*UV, "venv", "--python", sys.executable, cwd=folder)
    install("--link-mode", "copy", "hatchling", cwd=folder)
    (torch := next(folder.glob(".venv/lib/*/site-packages")) / "torch").mkdir()
    (torch / "__init__.py").write_text("raise SystemExit('an install must not import torch')")
    return folder / ".venv/bin/python", torch / "version.py"


@pytest.mark.parametrize(
    ("source", "version", "cuda", "consent", "advice"),
    [
        (".", "2.10.0+cu128", "12.8", "", "run `pip install ./install/cuda12`"),
        (".", "2.11.0+cu128", "12.8", "", "run `pip install ./install/cuda12`"),
        (".", "2.9.1+cu128", "12.8", "", "Upgrade torch first"),
        (".", "2.10.0+cu130", "13.0", "", "Upgrade torch first"),
        (".", "2.10.0+cu128", "12.8", "1", None),
        (".", "2.11.0+cu130", "13.0", "", None),
        (".", "2.13.0a0+git1", None, "", None),
        ("install/cuda12", "2.10.0+cu128", "12.8", "", None),
        ("install/cuda12", "2.11.0+cu130", "13.0", "", "run `pip install .`"),
        ("install/light", "2.1.0+cu118", "11.8", "", None),
    ],
)
def test_a_build_stops_before_it_replaces_torch(checkout, builder, source, version, cuda, consent, advice):
    python, facts = builder
    facts.write_text(f"__version__ = {version!r}\ncuda: str | None = {cuda!r}\n")
    line = (python, "-m", "hatchling", "build", "--target", "wheel", "--hooks-only")
    done = attempt(*line, cwd=checkout / source, XBACKEND_REPLACE_TORCH=consent)
    assert bool(done.returncode) == bool(advice), done.stderr
    assert not advice or (advice in done.stderr and version in done.stderr)
