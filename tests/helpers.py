import contextlib
import io
import os
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

import xbackend
from xbackend.analysis.code import study
from xbackend.analysis.grades.grade import grade
from xbackend.cli import main
from xbackend.isa.ptx.parse import parse_ptx
from xbackend.isa.sass.parse import parse_sass
from xbackend.model.code.intent import Intent, parse_chains
from xbackend.toolchain.tools import find_tool, run_tool

ROOT = Path(__file__).resolve().parents[1]
FAULTY = ROOT / "tests/suites/faulty"
REFERENCE = ROOT / "results/reference"
FRONTENDS = ("cuda", "triton", "numba")
COMMAND = (sys.executable, "-m", "xbackend")


@cache
def reference_run():
    return xbackend.open_run(REFERENCE)


def exhaustive(*cases):
    """Cases for `parametrize` that a plain scripts/test leaves out. A tuple holds one case's values."""
    spread = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*values, marks=pytest.mark.exhaustive) for values in spread]


def environment(**variables):
    path = os.pathsep.join(filter(None, (variables.pop("PYTHONPATH", None), str(ROOT))))
    return {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in variables.items()}}


def cli(*arguments, cwd=None, stdin=None, **variables):
    line = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        line, capture_output=True, text=True, cwd=cwd, input=stdin, env=environment(**variables)
    )


def cli_here(*arguments, cwd="."):
    """Like `cli`, without the cost of a new process. What would be a traceback there is raised here."""
    line, out, err, status = ["xbackend", *map(str, arguments)], io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", line),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
    return subprocess.CompletedProcess(line, status, out.getvalue(), err.getvalue())


def nvcc(folder, source, *flags, arch="sm_90", kind="cubin"):
    (folder / "kernel.cu").write_text(source)
    output = folder / f"kernel.{kind}"
    run_tool(find_tool("nvcc"), f"-{kind}", f"-arch={arch}", *flags, "kernel.cu", "-o", output, cwd=folder)
    return output


def sass_function(text):
    (function,) = parse_sass(text.splitlines())
    return function


def ptx_function(text):
    (function,) = parse_ptx(text)
    return function


def listing(lines, arch="sm_90"):
    """A whole function in cuobjdump's form. A line that ends in a colon is a label."""
    text, address = [f"\tcode for {arch}", "\t\tFunction : kernel"], 0
    for line in lines:
        text.append(line if line.endswith(":") else f"        /*{address:04x}*/  {line} ;")
        address += 0 if line.endswith(":") else 16
    return "\n".join(text) + "\n"


def counted_loop(body, step=1, label="top"):
    return [
        "MOV R0, RZ",
        f"{label}:",
        *body,
        f"IADD3 R0, R0, {step:#x}, RZ",
        "ISETP.GE.AND P0, PT, R0, c[0x0][0x210], PT",
        f"@!P0 BRA `({label})",
    ]


def loop_listing(body, step=1):
    return listing([*counted_loop(body, step), "EXIT", "end:", "BRA `(end)", "NOP"])


def verdict_of(text, expect, **options):
    return grade(study(sass_function(text)), Intent(loops=(parse_chains(expect, **options),)))
