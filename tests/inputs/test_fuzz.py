"""No input ends in a traceback, or in time or memory out of proportion to its size."""

import io
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

import xbackend
from tests.helpers import environment, reference_run
from xbackend.isa.ptx import opcodes as ptx_opcodes
from xbackend.isa.sass import opcodes as sass_opcodes
from xbackend.report.export.json_forms import analysis_json
from xbackend.report.terminal.analysis import render_analysis
from xbackend.report.terminal.diff import render_diff

REAL = [
    xbackend.show(run, name, stage)
    for run in [reference_run()]
    for name in ("histogram/cuda/privatized,data=uniform", "gelu/numba/naive,dtype=float32")
    for stage in ("sass", "ptx")
]


@pytest.fixture(scope="module")
def survives(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "input"

    def check(content):
        """The name and the opcodes of each kernel, or None if the content is refused."""
        path.write_bytes(as_bytes(content))
        try:
            analysis = xbackend.analyze(path, expect="FADD:1x2", trips=1, listing=True)
        except xbackend.XbackendError:
            return None
        json.dumps(analysis_json(analysis), allow_nan=False)
        console = Console(file=io.StringIO())
        difference = xbackend.diff(path, path)
        console.print(*render_analysis(analysis), *render_diff(difference))
        assert "\x1b" not in console.file.getvalue()
        assert difference.same
        return {kernel.name: kernel.shape.opcodes for kernel in analysis.kernels}

    return check


@pytest.fixture(scope="module")
def undamaged(survives):
    found = {text: survives(text) for text in REAL}
    for text, kernels in found.items():
        assert kernels and all(name in text and {"EXIT", "ret"} & set(kernels[name]) for name in kernels)
    return found


def as_bytes(content):
    return content.encode(errors="replace") if isinstance(content, str) else content


def share(outcomes):
    return sum(outcomes) / len(outcomes)


def test_anything(survives, undamaged):
    """Alone it may be refused. Below a real listing it seldom changes what is read."""
    harmless = []

    @given(st.binary(max_size=300) | st.text(max_size=300), st.sampled_from(REAL))
    def check(content, text):
        survives(content)
        harmless.append(survives(as_bytes(f"{text}\n") + as_bytes(content)) == undamaged[text])

    check()
    assert share(harmless) >= 0.7


def instructions(opcodes, modifiers, operands, guards):
    parts = st.tuples(
        st.sampled_from(["", "", "", "L:\n", *guards]),
        st.sampled_from(opcodes),
        st.lists(st.sampled_from(modifiers.split()), max_size=3),
        st.lists(st.sampled_from(operands.split()), max_size=5),
    )
    lines = parts.map(lambda p: f"{p[0]}{'.'.join((p[1], *p[2]))} {', '.join(p[3])};")
    return st.lists(lines, max_size=25).map("\n".join)


COMMON_SASS = (
    "IMAD IADD3 LEA SHF LOP3 ISETP SEL MOV S2R LDG STG LDS LDL STL ATOMG MEMBAR "
    "F2F DADD FADD BRA CALL RET CS2R"
)
SASS = instructions(
    COMMON_SASS.split() * 10 + sorted(sass_opcodes.FAMILIES),
    "E 64 128 WIDE HI X U32 S32 L R LT GE EX F64 F32 RP MOV ABS NOINC 16816 64x8x16 x4 2D",
    "R1 R2 R3 -R2 RZ UR4 P0 !P0 PT PR 0x4 -0x1 0x1f 1.5 +INF [R1] [R2.64+0x4] [R2] desc[UR4][R2.64] "
    "c[0x0][0x210] SR_TID.X SR_CLOCKLO `(L) 0x10 gdesc[UR4] R2.F32x2.HI_LO [ - !",
    ["@P0 ", "@!P0 ", "@!PT "],
)
PTX = instructions(
    "add mul mad shl shr setp selp mov cvt ld st atom bra and bfe div".split() * 6  # noqa: SIM905
    + sorted({*ptx_opcodes.FAMILIES, *ptx_opcodes.ARITHMETIC}),
    "s32 u64 s64 b64 f32 f64 f32x2 pred global shared local param v4 wide hi lt acq_rel cg",
    "%r1 %r2 %rd1 %rd2 %f1 %p1 !%p1 %tid.x %clock 0 -1 31 0f47CE4780 [%rd1] [%rd1+4] [p] {%f1,%f2} L { ( [",
    ["@%p1 ", "@!%p1 ", "{ "],
)


def test_instructions_that_no_compiler_makes(survives):
    read = {"sass": [], "ptx": []}

    @settings(max_examples=150)
    @given(st.tuples(st.just("sass"), SASS) | st.tuples(st.just("ptx"), PTX))
    def check(drawn):
        language, body = drawn
        text = f"Function : k\n{body}" if language == "sass" else f".version 8.0\n.entry k(){{\n{body}\n}}"
        kernels = survives(text)
        assert kernels is None or list(kernels) == ["k"]
        read[language].append(bool(kernels and kernels["k"]))

    check()
    assert share(read["sass"]) >= 0.8 and share(read["ptx"]) >= 0.8


def test_damaged_real_listings(survives, undamaged):
    """The edits drop at most 480 of several thousand characters, so most of the code is still there."""
    mostly_read = []

    def instructions_in(kernels):
        return sum(sum(opcodes.values()) for opcodes in kernels.values())

    @given(
        st.sampled_from(REAL),
        st.lists(st.tuples(st.floats(0, 1), st.integers(0, 60), st.text(max_size=3)), max_size=8),
    )
    def check(whole, edits):
        text = whole
        for where, dropped, inserted in edits:
            at = int(where * len(text))
            text = text[:at] + inserted + text[at + dropped :]
        kernels = survives(text) or {}
        if text != whole:
            mostly_read.append(instructions_in(kernels) >= 0.75 * instructions_in(undamaged[whole]))

    check()
    assert share(mostly_read) >= 0.8


@settings(max_examples=20)
@given(
    st.sampled_from(REAL),
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from([" ", "\t", "\r", "\n", "\n// a note"]))),
)
def test_blanks_and_comments_change_nothing(survives, undamaged, text, additions):
    lines = text.split("\n")
    for where, added in additions:
        lines[int(where * (len(lines) - 1))] += added
    assert survives("\n".join(lines)) == undamaged[text]


@pytest.mark.exhaustive
def test_long_repetitions_end(tmp_path):
    """Quadratic work on any of these would take hours, so the limit is no speed target."""
    heads = [
        "",
        "Function : k\nMOV R1, ",
        ".version 8.0\n.entry k(){\nmov.b32 ",
        "Address,Source\n0x1,",
        "ptxas info ",
    ]
    runs = [
        " ",
        "/*",
        "(*",
        "{",
        "[",
        "-",
        "!",
        ".a",
        "a",
        "9",
        '"',
        ",",
        "\n",
        ".func (",
        ".entry ",
        "Function ",
        "-- ",
    ]
    for number, text in enumerate(head + run * (300_000 // len(run)) + ";" for head in heads for run in runs):
        (tmp_path / f"{number}.txt").write_text(text)
    script = (
        "import contextlib, pathlib, xbackend\n"
        "for path in sorted(pathlib.Path().glob('*.txt')):\n"
        "    print(path, flush=True)\n"
        "    with contextlib.suppress(xbackend.UsageError): xbackend.analyze(path)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment(), capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stdout[-20:] + done.stderr[-2000:]


def test_a_conversion_of_an_address_that_names_no_space(survives):
    ptx = ".version 8.0\n.target sm_90\n.visible .entry k()\n{\ncvta ;\nstmatrix ;\nret;\n}\n"
    assert "cvta" in survives(ptx)["k"]
