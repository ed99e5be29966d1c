"""What the code viewer and the page of `diff` are given: sources, hazards' addresses, changed operands."""

import tracemalloc

import pytest

import xbackend
from tests.helpers import ROOT, listing, ptx_function, sass_function
from tests.page_helpers import Page, cell, route_of, run_of, strided_loads
from xbackend.analysis.code import study
from xbackend.analysis.diff.align import align
from xbackend.analysis.flow import dataflow
from xbackend.analysis.flow.graph import dependency_graph
from xbackend.frontends.base import Request
from xbackend.model import codec
from xbackend.model.code.verdict import Hazard
from xbackend.report.page import render_runs
from xbackend.report.page.code.operands import changed_spans
from xbackend.suite.loader import Suite
from xbackend.workers.jobs.compile import _own_files


def test_a_variants_own_file_is_shown_although_its_code_names_only_a_helper():
    record = cell("convert", "numba", "signed")
    shown = Page(render_runs([run_of([record])])).stages(route_of(record))["sources"]
    assert [(each["name"], "unnamed" in each) for each in shown] == [
        ("convert.py", True),
        ("_elementwise.py", False),
    ]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("variant", "kept"), [("bincount", ["histogram.py"]), ("cub", ["histogram.cu", "histogram.py"])]
)
def test_a_baseline_keeps_the_cpp_file_only_if_its_kernel_is_there(variant, kept, tmp_path):
    suite, key = Suite(ROOT / "kernels"), cell("histogram", "library", variant).key
    request = Request(suite.launch(key), key.arch, suite.kernel_source(key.backend, key.probe), tmp_path)
    assert [path.name for path in _own_files(suite, key, request)] == kept


@pytest.mark.compiles
def test_lines_of_a_file_that_is_not_kept_keep_their_indentation(tmp_path):
    lines = ["__global__ void put(float* x) {", "\t\tx[0] = 1;", "}"]
    (tmp_path / "put.cuh").write_text("\n".join(lines) + "\n")
    (tmp_path / "k.cu").write_text('#include "put.cuh"\n')
    found = xbackend.inspect(tmp_path / "k.cu", arch="sm_90")
    page = Page(xbackend.write_report(found, html=tmp_path / "page.html")["html"].read_text())
    shown = page.payloads[page.stages("")["sources"][1]["payload"]]
    assert ["".join(each[1::2]) for each in shown] == [line.expandtabs(4) for line in lines]
    assert found.kernels[0].quoted_lines["put.cuh:2"] == "x[0] = 1;"


def test_a_stored_hazard_knows_all_of_its_instructions(tmp_path):
    (tmp_path / "k.sass").write_text(strided_loads(9))
    (hazard,) = xbackend.analyze(tmp_path / "k.sass").kernels[0].hazards
    assert codec.loads(Hazard, codec.dumps(hazard)).other_addresses == (0x80, 0x90, 0xA0)


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        ("FFMA R5, R2.reuse, 2, R3", "FFMA R9, R2, 3, R3", (["2"], ["3"])),
        ("LDG.E R4, [R2.64+0x4]", "LDG.E.64 R4, [R2.64+0x8]", (["[R2.64+0x4]"], [".64", "[R2.64+0x8]"])),
        ("@P0 FADD R5, R2, R3", "@!P0 FADD R5, -R2, R3", (["@P0", "R2"], ["@!P0", "-R2"])),
        ("FMUL R5, R2, R3", "FFMA R5, R2, R3, 1", (["FMUL"], ["FFMA", "1"])),
        ("FADD R5, R2, R3", "FADD R9, R2, R2", (["R3"], ["R2"])),
    ],
)
def test_only_what_differs_is_marked(before, after, marked):
    start = ["MOV R2, 0x1", "MOV R3, 0x2"]
    row = align(*(study(sass_function(listing([*start, each, "EXIT"]))) for each in (before, after)))[2]
    spans = zip((before, after), changed_spans(row), strict=True)
    assert tuple([text[a:b] for a, b in own] for text, own in spans) == marked


def test_sides_of_one_name_are_told_apart_by_one_folder(tmp_path):
    files = [tmp_path / each / "build/k.sass" for each in ("old", "new")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text(listing(["EXIT"]))
    assert xbackend.diff(*files).title == "old/…/k.sass → new/…/k.sass"
    assert xbackend.diff(files[0], files[0]).title == "k.sass (before) → k.sass (after)"
    assert xbackend.diff(files[0], files[0], second={"block": 64}).title == "k.sass → k.sass with other block"


def test_the_graph_of_many_branches_grows_linearly_and_keeps_its_critical_path(monkeypatch):
    def graph(branches):
        skips = ([f"@P0 BRA `(l{n})", "FADD R4, R4, R5", f"l{n}:"] for n in range(branches))
        lines = [line for each in skips for line in each]
        return dependency_graph(study(sass_function(listing([*lines, "EXIT"]))), None)

    assert len(graph(100).vertices[-1].inputs) == 99
    monkeypatch.setattr(dataflow, "_MOST_EDGES", 1000)
    graphs = graph(200), graph(800)
    small, large = (sum(len(vertex.inputs) for vertex in each.vertices) for each in graphs)
    assert large < 4.5 * small
    assert [len(each.critical) for each in graphs] == [200, 800]


def test_ptx_with_many_early_exits_needs_linear_memory():
    def peak(exits):
        body = "".join(f"@%p0 bra $L_out;\nadd.f32 %f{n + 1}, %f{n}, %f{n};\n" for n in range(exits))
        declared = f".reg .pred %p<1>;\n.reg .f32 %f<{exits + 1}>;"
        code = study(ptx_function(f".visible .entry k()\n{{\n{declared}\n{body}$L_out:\nret;\n}}\n"))
        tracemalloc.start()
        try:
            graph = dataflow.dependencies(code.function, code.flow, code.flow.order)
            assert sum(map(len, graph.inputs)) == exits - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400) < 6 * peak(100)
