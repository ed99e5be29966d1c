"""The lines and the inline PTX that a kernel takes, from its source."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from xbackend.analysis.sources.written import (
    handwritten_ptx,
    line_count,
    lines_named_by,
    needed_definitions,
    without_other_kernels,
)

# The lines that are needed are marked.
CPP = """\
#include <cstdint>
#define TWICE(x) (2 * (x))  // needed
namespace ops {
constexpr int kA = 1, kB = kA < 2;  // needed
constexpr int kOther = kB, kMore = 3;
/* A comment that names other(). { */
template <class T, int N = 4>  // needed
struct alignas(16) Pack {  // needed

  T items[N];  // needed
};  // needed
__device__ int helper(int x) { return TWICE(x) + kB; }  // needed
}
extern "C" __global__ void __launch_bounds__(128) other() { asm("trap;"); }
template <int N>  // needed
__global__ void __launch_bounds__(128) kernel(ops::Pack<int>* p) {  // needed
  // No code.
  asm("// other }");  // needed
  p->items[0] = ops::helper('}');  // needed
}  // needed
"""
PYTHON = {
    "main.py": '''\
"""A module."""
from . import _more
from ._helpers import twice as double, unused

LIMIT = 3  # needed
x = 4


@jit  # needed
def kernel(x: unused):  # needed
    """Two lines
    of prose."""
    # No code.
    return double(x) + _more.once(  # needed
        LIMIT  # needed
    )  # needed
''',
    "_helpers.py": "def twice(x):  # needed\n    return 2 * x  # needed\nunused = LIMIT = 1\n",
    "_more.py": "once = abs  # needed\ndef twice(x): ...\n",
}


def marked(texts):
    return {
        (name, number)
        for name, text in texts.items()
        for number, line in enumerate(text.splitlines(), 1)
        if line.endswith("needed")
    }


def found(texts, lines=(), names=()):
    needed = needed_definitions({Path("/suite", name): text for name, text in texts.items()}, lines, names)
    return {(each.file.name, line) for each in needed for line in each.lines}


def test_a_cpp_kernel_needs_what_it_names():
    assert (
        found({"k.cu": CPP}, names=["kernel"])
        == found({"k.cu": CPP}, {("k.cu", 19)})
        == marked({"k.cu": CPP})
    )


def test_a_python_kernel_needs_what_it_names_in_any_file():
    assert found(PYTHON, {("main.py", 9)}) == marked(PYTHON)


@given(st.text("ab (){}<>;=#\"'/*\\\n:"), st.sampled_from([".py", ".cu", ".ptx"]))
def test_any_text_gives_at_most_its_own_lines(text, suffix):
    most = text.count("\n") + 1
    lines = {(f"k{suffix}", number + 1) for number in range(most)}
    assert line_count(needed_definitions({Path(f"/k{suffix}"): text}, lines)) <= most


PTX = """\
.visible .entry other() {
.loc 1 3 0
// begin inline asm
bar.sync 1;
// end inline asm
}
.visible .entry kernel() {
.loc 2 7 1, function_name $L__info_string0, inlined_at 1 9 4
ex2.approx.f32 %f1, %f2;
// begin inline asm
@%p1 ld.global.b32 %r1, [%rd1];
// end inline asm
// begin inline asm
{ .reg .pred p; again: mbarrier.try_wait.b64 p, [%r1], 0; @!p bra again; .pragma "nounroll"; }
// end inline asm
}
.file 1 "/a/k.cu"
.file 2 "/a/k.cuh"
"""


def test_only_the_kernels_own_lines_and_handwritten_instructions_count():
    ptx = without_other_kernels(PTX, "kernel")
    assert lines_named_by(ptx) == {("k.cuh", 7), ("k.cu", 9)}
    strings = [
        "bar.sync 1;",
        "ex2.approx.f32",
        "ld.shared.b32",
        r"\nmbarrier.try_wait.b64 @!p bra",
        ".pragma",
    ]
    assert handwritten_ptx(ptx, strings) == (".pragma", "bra", "mbarrier")
