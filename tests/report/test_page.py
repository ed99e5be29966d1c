"""What the page holds, read without a browser."""

import zlib
from dataclasses import replace

import pytest

import xbackend
from tests.helpers import FRONTENDS, ROOT, loop_listing
from tests.page_helpers import Page, cell, changed, hostile_run, reference, route_of, run_of, swept
from xbackend.api.report import stored_runs
from xbackend.errors import UsageError
from xbackend.model.runs.record import Status
from xbackend.report.page import render_runs
from xbackend.report.page import results as commands
from xbackend.report.page.code import listing as listings
from xbackend.report.page.code.sources import callers_in, highlighted, matching_source
from xbackend.report.page.document import Document
from xbackend.report.runs.stored import reproduce


def page_of(*records):
    return Page(render_runs([run_of(records)]))


def ranks(page, route):
    return {each["tile"]: each["rank"] for each in page.parts(route, "tile") if "speed" in each}


@pytest.fixture(scope="module")
def sweep():
    return page_of(*swept())


def test_real_cells_fit_a_thousandth_of_20_mb_and_every_link_leads_somewhere():
    records = [each for each in reference().records if each.key.probe in ("dependent_fma", "histogram")]
    html = render_runs([run_of(records)])
    page = Page(html)
    assert len(html.encode()) < 20_000 * len(records)
    assert page.routes.keys() == {"", "probe/dependent_fma", "probe/histogram", *map(route_of, records)}
    linked = {
        each[key] for route in page.routes for key in ("route", "tile") for each in page.parts(route, key)
    }
    assert linked == page.routes.keys()


def test_equal_code_is_analysed_and_embedded_once(monkeypatch):
    studied, study = [], listings.study
    monkeypatch.setattr(listings, "study", lambda function: studied.append(function) or study(function))
    assert len(page_of(*swept()).listings()) == len(studied) == 2 * len(FRONTENDS)


def test_ranks_follow_the_times_and_stay_within_a_rivalry():
    base = cell("dependent_fma", "cuda", "asm")
    records = [
        changed(base, 100),
        changed(base, 100.5, {"backend": "triton"}),
        changed(base, 250, {"options": {"fast_math": True}}),
        changed(base, 50, {"variant": "copy"}, ranked=False),
        changed(base, 1, {"environment": "other"}),
    ]
    found = ranks(page_of(*records), "probe/dependent_fma")
    assert [found[route_of(each)] for each in records] == ["best", "tie", "2.50x", "0.50x", "best"]


def test_runs_are_never_ranked_against_each_other():
    base = cell("dependent_fma", "cuda", "asm")
    page = Page(render_runs([run_of([changed(base, 1)], "a"), run_of([changed(base, 9)], "b")]))
    assert ranks(page, "") == {route_of(base): "no rival", f"2/{route_of(base)}": "no rival"}


def test_without_a_gpu_there_is_no_time():
    base = cell("dependent_fma", "cuda", "asm")
    unmeasured = dict.fromkeys(("timing", "warm_timing", "device", "host_us", "limits", "check"))
    page = page_of(replace(base, status=Status.COMPILED, launches=(), metrics={}, **unmeasured))
    assert ranks(page, "") == {route_of(base): "no GPU"}
    assert page.blocks(route_of(base), "figures")[0]["items"][0] == ["time", "no GPU", ""]
    assert not page.parts(route_of(base), "dots")


def test_parameters_and_options_are_both_swept(sweep):
    plots = {each["x"]: each for each in sweep.blocks("probe/dependent_fma", "plot")}
    curves = {
        (axis, measure["label"], each["label"]): [(point["x"], point["y"]) for point in each["points"]]
        for axis, plot in plots.items()
        for measure in plot["measures"]
        for each in measure["series"]
    }
    assert plots.keys() == {"depth", "block"}
    assert curves["depth", "median µs", "triton/controlled"] == [(8, 24), (32, 96), (128, 384), (512, 1536)]
    assert curves["depth", "cycles.store", "cuda/controlled"][-1] == (512, 128)
    assert curves["block", "median µs", "cuda/controlled"] == [(32, 128), (64, 64), (128, 32)]
    assert [each["x"] for each in sweep.blocks(route_of(swept()[1]), "plot")] == ["depth"]


def test_parameters_that_move_together_make_one_curve():
    base = cell("dependent_fma", "cuda", "asm")
    records = [changed(base, n, {"parameters": {"chains": n, "depth": 64 // n}}) for n in (1, 2, 4)]
    assert [each["x"] for each in page_of(*records).blocks("probe/dependent_fma", "plot")] == ["chains"]


def test_the_shape_map_names_toolchains_by_what_differs(sweep):
    (table,) = (each for each in sweep.blocks("probe/dependent_fma", "table") if each["kind"] == "map")
    old = f"nvcc {swept()[0].versions['nvcc']}"
    row = dict(zip(table["headings"], table["rows"][0], strict=True))
    assert row["variant"] == "cuda/controlled"
    assert row[f"sm_90\n{old}"]["grade"] == row[f"sm_90\nblock=64\n{old}"]["grade"] == "stable"
    assert row["sm_90\nnvcc 99.1"]["grade"] == "lost"
    assert row[f"sm_80\n{old}"]["rank"] == "unsupported"


def test_the_roofline_places_a_cell_by_its_work_and_time():
    record = changed(cell("gelu", "cuda", "tuned"), 200)
    (plot,) = page_of(record).blocks(route_of(record), "plot")
    (point,) = plot["measures"][0]["series"][0]["points"]
    assert (point["x"], point["y"]) == (record.work.intensity, pytest.approx(record.work.flops / 2e5, 1e-4))
    assert plot["roofs"] == {"slope": record.limits.copy_gb_s, "peaks": {"FP32": record.limits.fp32_gflops}}


def test_the_first_view_has_all_probes_on_one_roofline():
    records = [cell("gelu", "cuda", "tuned"), changed(cell("relu_scale", "cuda", "fused"), 200)]
    (plot,) = page_of(*records).blocks("", "plot")
    assert [point["route"] for point in plot["measures"][0]["series"][0]["points"]] == list(
        map(route_of, records)
    )


def test_a_stored_run_of_the_first_format_has_its_code_and_commands():
    (run,) = stored_runs([ROOT / "tests/stored/format-1"])
    page = Page(render_runs([run]))
    for record in run.records:
        assert page.blocks(route_of(record), "preformatted")[0]["text"] == reproduce(record)
        assert ("sass" in page.stages(route_of(record))) == (record.key.backend != "library")


@pytest.mark.parametrize("text", [None, "", "not code at all"])
def test_missing_or_damaged_code_is_said_to_be_missing(text):
    record = cell("dependent_fma", "cuda", "asm")
    page = Page(render_runs([replace(run_of([record]), read=lambda name: text)]))
    assert not page.listings()
    assert "does not keep" in page.blocks(route_of(record), "paragraph")[0]["content"]


def test_no_text_of_a_user_reaches_the_markup():
    html = render_runs([hostile_run()])
    assert not {"\u202e", "\x1b"} & set(html)
    assert "<img" not in html
    assert html.encode()


def test_source_keeps_its_lines_and_namesakes_are_told_apart():
    text = '\n\ndef f():\n    """a\n\n    b"""  # c\n\treturn 1\n'
    assert ["".join(line[1::2]) for line in highlighted("a.py", text)] == text.splitlines()
    namesakes = [("a/k.py", "x\ny"), ("b/k.py", "x\n  z")]
    assert matching_source("k.py", namesakes, {2: "z"}) == "x\n  z"
    assert matching_source("k.py", namesakes, {2: "edited"}) is None


def test_inlined_ptx_names_its_caller_only_if_there_is_one():
    ptx = """.file 1 "/a/k.cu"\n.file 2 "h.hpp"
        .loc 2 7 3, function_name $L0, inlined_at 1 20 5
        .loc 2 8 3, function_name $L0, inlined_at 1 20 5
        .loc 2 8 3, function_name $L0, inlined_at 1 21 5
        .loc 3 9 1 // s.py:9:1 @[ s.py:4:2 @[ k.py:3:1 ] ]"""
    assert callers_in(ptx) == {
        "h.hpp:7": ["k.cu:20"],
        "h.hpp:8": [],
        "s.py:9": ["s.py:4", "k.py:3"],
        "s.py:4": ["k.py:3"],
    }


def test_analyze_sets_a_kernels_ptx_beside_its_sass(tmp_path):
    ptx = ".version 8.0\n.target sm_90\n.entry kernel() {\nadd.f32 %f1, %f1, %f2;\nret;\n}\n"
    dump = f"Fatbin elf code:\n{loop_listing(['FADD R2, R2, R3'])}\nFatbin ptx code:\n{ptx}"
    (tmp_path / "both.txt").write_text(dump)
    xbackend.analyze(tmp_path / "both.txt", html=tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert page.payloads[page.stages("")["ptx"]]["texts"] == ["add.f32 %f1, %f1, %f2", "ret"]
    assert "FADD R2, R2, R3" in page.payloads[page.stages("")["sass"]]["texts"]


def test_a_page_that_is_full_says_which_code_it_leaves_out(tmp_path, monkeypatch):
    one = loop_listing(["FADD R2, R2, R3"])
    (tmp_path / "two.sass").write_text(one + one.replace(": kernel", ": other"))
    monkeypatch.setattr(commands, "_MOST_INSTRUCTIONS", 10)
    xbackend.analyze(tmp_path / "two.sass", html=tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    page = Page(html)
    assert len(page.listings()) == 1
    assert "--kernel" in page.blocks("kernel/2", "paragraph")[0]["content"]
    assert tmp_path.name not in f"{html}{page.payloads}"


def test_a_page_that_cannot_be_written_is_a_usage_error(tmp_path):
    (tmp_path / "a.sass").write_text(loop_listing(["FADD R2, R2, R3"]))
    for target in (tmp_path, "-"):
        with pytest.raises(UsageError, match="cannot write"):
            xbackend.analyze(tmp_path / "a.sass", html=target)


def test_equal_data_is_compressed_once(monkeypatch):
    compressed, compress = [], zlib.compress
    monkeypatch.setattr(zlib, "compress", lambda raw, level: compressed.append(raw) or compress(raw, level))
    document = Document("page")
    names = [document.embed(each) for each in ([1], [2], [1])]
    assert names[0] == names[2] != names[1] and compressed == [b"[1]", b"[2]"]
