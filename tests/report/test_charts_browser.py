"""The first screen, the plots and the filter in Chromium."""

from dataclasses import fields, replace
from itertools import combinations, count, pairwise, product

import pytest

import xbackend
from tests.helpers import FRONTENDS, loop_listing
from tests.page_helpers import cell, changed, reference, route_of, run_of
from tests.report.browsing import PHONE, arrived, expect
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.runs import fusion
from xbackend.model.runs.results import InspectionFindings
from xbackend.report.page import render_runs
from xbackend.report.page.results import render_analysis, render_fusion, render_inspection

pytestmark = pytest.mark.browser
STRIDES = (1, 2, 4, 8, 32, 33)
# Each backend's variants, with their times against its best.
BACKENDS = {
    **{each: {"naive": 3, "tuned": 1} for each in (*FRONTENDS, "gluon")},
    "inductor": {"compiled": 2},
    "library": {"eager": 12, "functional": 4},
}
REDRAWN = """() => [...document.querySelectorAll('.canvas')]
    .every(each => each.firstChild.viewBox.baseVal.width == each.clientWidth)"""
MARKERS = """markers => markers.map(each => {
    const {e, f} = each.parentElement.transform.baseVal[0].matrix;
    return {x: e, y: f, look: [getComputedStyle(each).stroke, each.getAttribute('d')].join()};
})"""
# The tips of each two markers of different series whose boxes on the screen overlap.
COVERED = """canvas => {
    const all = [...canvas.querySelectorAll('.marker')].map(each => ({
        box: each.getBoundingClientRect(), series: each.closest('.series'), tip: each.parentNode.dataset.tip,
    }));
    const depth = (a, b) => Math.min(a.right - b.left, b.right - a.left, a.bottom - b.top, b.bottom - a.top);
    return all.flatMap((a, index) => all.slice(0, index)
        .filter(b => a.series != b.series && depth(a.box, b.box) > 0.1).map(b => [a.tip, b.tip]));
}"""


def timed(probe, backend, variant, time_us, **parameters):
    """A made-up time for gelu's code and work, under any name."""
    key = {"probe": probe, "backend": backend, "variant": variant, "parameters": parameters}
    return changed(cell("gelu", "cuda", "tuned"), time_us, key)


def page_of(folder, records):
    """Without the cells' code, which takes most of a page's time to build."""
    html = render_runs([replace(run_of(records), read=lambda name: None)])
    (folder / "page.html").write_text(html, encoding="utf-8")
    return folder / "page.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    records = [each for each in reference().records if each.key.probe in ("index_width", "matmul")]
    records += [timed("even", each, "plain", 200 + n / 2) for n, each in enumerate(FRONTENDS)]
    for stride in STRIDES:
        records += [timed("sweep", each, "plain", 200 * stride, stride=stride) for each in FRONTENDS]
    for size, (backend, slowness) in product((1000, 4096, 50257), zip(BACKENDS, count(100))):
        records += [
            timed("rows", backend, each, n * slowness, n=size) for each, n in BACKENDS[backend].items()
        ]
    records += [timed("rows", "cuda", "cluster", 80, n=size) for size in (4096, 50257)]
    records += [timed("many", "callable", f"v{n}", 200 * n * m, m=m) for n in range(1, 19) for m in (1, 2, 3)]
    return page_of(tmp_path_factory.mktemp("page"), records)


def row_of(page, probe):
    return page.locator(".matrix tbody tr", has=page.get_by_role("link", name=probe, exact=True))


def test_the_first_screen_says_who_wins_by_how_much_and_why(visit, report):
    page = visit(report)
    expect(page.locator(".lead")).to_have_text(
        "Of 6 ranked probes, the rivals tie or are within 5% on 2 and differ on 4."
    )
    cuda, triton = (cell("index_width", each, "narrow").timing.median_us for each in ("cuda", "triton"))
    summary = page.locator(".lead + p").text_content()
    assert f"triton on index_width, by {cuda / triton:.2f}x" in summary
    assert "v1 on many, by up to 2.00x" in summary and "Times tie if" in summary
    expect(row_of(page, "index_width").locator(".contest")).to_contain_text(
        f"Fastest: triton, at {triton:.1f} µs. cuda/narrow takes {cuda / triton:.2f}x as long as "
        "triton/narrow: it has"
    )
    even = row_of(page, "even")
    assert even.locator(".rank, .time").all_text_contents() == [
        text for time in ("200.0", "200.5", "201.0") for text in ("tie", f"{time} µs")
    ]
    expect(even.locator(".contest")).to_have_text("A tie, at 200.0 µs. Their code is the same.")
    even.locator(".cover").nth(1).hover()
    expect(page.locator("#tip")).to_contain_text("triton/plain: 200.5 µs, ties with cuda and numba")
    row_of(page, "index_width").locator(".cover").nth(1).hover()
    expect(page.locator("#tip")).to_contain_text(f"triton/narrow: {triton:.1f} µs, the fastest")


def test_six_backends_leave_every_winner_s_name_whole(visit, report):
    for width in (1366, 1024):
        page = visit(report, viewport={"width": width, "height": 800})
        assert "transposed" in row_of(page, "matmul").locator(".detail").first.text_content()
        cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"
        assert page.locator(".matrix .detail").evaluate_all(cut) == []
    # The roofline of all probes has the cells of the tiles, and no slower variant.
    tips = " ".join(page.locator(".plot a").evaluate_all("all => all.map(each => each.dataset.tip)"))
    assert "matmul overlapped" in tips and "matmul naive" not in tips


def test_a_tie_is_explained_by_its_accesses_and_a_winner_is_named_once(visit, tmp_path):
    records = [each for each in reference().records if each.key.probe == "stride"]
    records += [timed(probe, each, "v", us) for probe in "ab" for each, us in (("cuda", 100), ("numba", 200))]
    page = visit(page_of(tmp_path, records))
    expect(row_of(page, "stride").locator(".contest")).to_contain_text("with the same widths")
    expect(page.locator(".lead + p")).to_contain_text("Fastest: cuda on a, by 2.00x, and on b, by 2.00x.")


def test_an_operation_s_curves_keep_colours_exact_sizes_and_a_variant_of_two_sizes(visit, report):
    page = visit(report, "probe/rows")
    curves, roofline = (page.locator(".plot .canvas").nth(n) for n in (0, 1))
    assert curves.locator(".tick").all_text_contents() == ["1k", "4Ki", "50257"]
    assert curves.locator('.series[data-series="cuda/cluster"] a').count() == 2
    expect(curves).to_contain_text("µs (log)")

    def look(plot, label):
        return plot.locator(f'.series[data-series="{label}"] .marker').evaluate_all(MARKERS)[0]["look"]

    for backend, variants in BACKENDS.items():
        assert {look(curves, f"{backend}/{each}") for each in variants} == {look(roofline, backend)}


def test_the_side_by_side_table_scrolls_under_its_names_on_a_phone(visit, report):
    table = visit(report, "probe/matmul", PHONE).locator(".table").first
    table.evaluate("table => table.scrollTo(table.scrollWidth, 0)")
    name, last = (table.locator(f"tbody tr {each}").first.bounding_box() for each in ("th", "td:last-child"))
    assert 0 <= name["x"] < last["x"] and last["x"] + last["width"] <= PHONE["width"]


def test_a_margin_is_against_the_nearest_loser_and_a_prediction_is_marked(visit, tmp_path):
    times = {1: (100, 104, 300), 2: (100, 110, 120)}
    records = [
        timed("a", each, "v", us, n=n) for n in times for each, us in zip(FRONTENDS, times[n], strict=True)
    ]
    records += [timed("b", each, "v", us, n=n) for each, n, us in
                (("cuda", 1, 100), ("triton", 1, 200), ("cuda", 2, 300), ("triton", 2, 100))]  # fmt: skip
    page = visit(page_of(tmp_path, records))
    expect(page.locator(".lead + p")).to_contain_text(
        "cuda on a, by up to 1.10x; on b it depends on the case."
    )

    def predicted(backend, time_us):
        time = PredictedTime(gpu="H100", calibrated=True, time_us=time_us, error=0.25, limiter=Limiter.DRAM)
        return replace(timed("a", backend, "v", None), timing=None, warm_timing=None, predicted=time)

    page = visit(page_of(tmp_path, list(map(predicted, FRONTENDS, (100, 110, 400)))), viewport=PHONE)
    expect(page.locator(".lead")).to_have_text("Predicted fastest: cuda and triton, at ~100 µs.")
    expect(page.locator(".lead + p")).to_contain_text("numba/v is ~4x slower")
    assert page.locator(".rank, .time").all_text_contents() == [
        "~tie", "~100 µs", "~tie", "~110 µs", "~4.0x", "~400 µs",
    ]  # fmt: skip


def test_tied_series_all_show_and_each_swept_value_has_a_tick_at_any_width(visit, report):
    page = visit(report, "probe/sweep")
    curves, roofline = (page.locator(".plot .canvas").nth(n) for n in (0, 1))
    for width in (1366, PHONE["width"]):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(REDRAWN)
        assert curves.locator(".tick").all_text_contents() == list(map(str, STRIDES))
        markers = curves.locator(".marker").evaluate_all(MARKERS)
        assert len(markers) == 3 * len(STRIDES)
        assert min(abs(a["x"] - b["x"]) for a, b in combinations(markers, 2)) > 9
        assert len(set(curves.locator(".path .curve").evaluate_all("all => all.map(p => p.outerHTML)"))) == 3
        assert curves.evaluate(COVERED) == roofline.evaluate(COVERED) == []


def test_no_series_covers_another_on_the_roofline_of_all_probes(visit, tmp_path):
    page = visit(page_of(tmp_path, reference().records))
    roofline = page.locator(".plot .canvas")
    for width in (1366, 800, PHONE["width"]):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(REDRAWN)
        assert roofline.evaluate(COVERED) == []
        # Only sideways moves make room: a higher rate is still drawn higher.
        tips = roofline.locator("a").evaluate_all("all => all.map(each => each.dataset.tip)")
        heights = [each["y"] for each in roofline.locator(".marker").evaluate_all(MARKERS)]
        by_rate = sorted(zip((float(each.rpartition(" ")[2]) for each in tips), heights, strict=True))
        assert len(by_rate) > 200 and all(a[1] >= b[1] for a, b in pairwise(by_rate))


def test_no_two_of_many_series_look_alike(visit, report):
    plot = visit(report, "probe/many").locator(".plot").first
    markers = plot.locator(".canvas .series a:first-child .marker").evaluate_all(MARKERS)
    assert len({each["look"] for each in markers}) == len(markers) == 18
    plot.get_by_role("button", name="callable/v9").focus()
    expect(plot.locator(".canvas .series:not(.faded)")).to_have_attribute("data-series", "callable/v9")


def test_roofline_points_have_labels_and_the_keyboard_reaches_them(visit, report):
    page = visit(report, "probe/matmul")
    assert {"naive", "shared", "cublas"} <= set(page.locator("text.point").all_text_contents())
    page = visit(report, "probe/sweep")
    page.locator(".plot .legend").first.locator("button").last.focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#tip")).to_contain_text("triton\nsweep plain sm_90 stride=4")
    page.keyboard.press("Enter")
    arrived(page, route_of(timed("sweep", "triton", "plain", 1, stride=4)))


def test_a_first_tap_on_a_point_explains_it_and_a_second_opens_it(tab, report):
    with tab.context.browser.new_page(has_touch=True, viewport=PHONE) as page:
        page.goto(f"{report.as_uri()}#/probe/even")
        point = page.locator(".plot a").first
        point.tap()
        expect(page.locator("#tip")).to_contain_text("200.0 µs")
        assert page.url.endswith("#/probe/even")
        point.tap()
        arrived(page, route_of(timed("even", "cuda", "plain", 1)))


def test_the_filter_finds_backends_and_variants_says_what_it_did_and_survives_back(visit, report):
    page = visit(report)
    probes, search = page.locator(".matrix tbody tr:visible th > a"), page.get_by_label("Filter rows")
    search.fill("cuda")
    expect(probes).to_have_text(["index_width", "matmul", "even", "sweep", "rows"])
    shown = page.locator("tr:visible .tile:not(.faded)")
    assert shown.evaluate_all("all => all.map(each => each.dataset.backend)") == ["cuda"] * 5
    search.fill("naive")
    expect(page.get_by_role("status")).to_contain_text("2 of 6 rows match “naive”.")
    probes.first.click()
    arrived(page, "probe/matmul")
    expect(page.locator("#matches")).to_be_empty()
    page.go_back()
    expect(search).to_have_value("naive")
    expect(probes).to_have_text(["matmul", "rows"])
    search.fill("nothing like it")
    expect(page.get_by_role("status")).to_contain_text("No row matches “nothing like it”.")
    page.get_by_role("button", name="Show all").click()
    expect(probes).to_have_count(6)


def test_on_fusions_page_the_filter_takes_the_kernels_and_leaves_the_totals(visit, tmp_path):
    built = cell("gelu", "inductor", "compiled").artifacts[0]
    candidates = tuple(replace(built, config={"XBLOCK": size}) for size in (512, 1024))
    own = {each.name: getattr(built, each.name) for each in fields(built)}
    kernel = fusion.FusedKernel(**own, number=1, candidates=candidates)
    compiled = fusion.Compiled((kernel,), (), (), (), (), (), 4096)
    eager = fusion.Eager((fusion.AtenOperation("gelu"),), 8192)
    html = render_fusion(fusion.FusionFindings("f", "sm_90", None, eager, compiled, 2048))
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    page = visit(tmp_path / "page.html")
    rows = page.locator("tbody tr:visible")
    before = rows.all_text_contents()
    page.get_by_label("Filter rows").fill("xblock=1024")
    assert rows.all_text_contents() == [each for each in before if "XBLOCK=512" not in each] != before


def test_candidates_are_listed_by_the_settings_that_vary(visit, tmp_path):
    built = replace(cell("gelu", "triton", "tuned").artifacts[0], demangled="gelu")
    kernels = tuple(replace(built, config={"BLOCK": size, "num_ctas": 1}) for size in (512, 1024))
    (tmp_path / "page.html").write_text(render_inspection(InspectionFindings(kernels)), encoding="utf-8")
    page = visit(tmp_path / "page.html")
    expect(page.locator("tbody th a")).to_have_text(["gelu BLOCK=512", "gelu BLOCK=1024"])
    page.locator("tbody th a").last.click()
    expect(page.locator("main")).to_contain_text("BLOCK=1024 num_ctas=1")


def test_overloads_and_long_templates_get_labels_of_their_own(visit, tmp_path):
    (tmp_path / "k.sass").write_text(loop_listing(["FADD R2, R2, R3"]))
    found = xbackend.analyze(tmp_path / "k.sass")
    long = "void gemm<Shape<128, 128, 32>, RowMajorLayout, ColumnMajorLayout, Stages<{}>>(Params)"
    names = ["scale(float*, int)", "scale(double*, int)", long.format(3), long.format(4), "a::k()", "b::k()"]
    kernels = tuple(
        replace(found.kernels[0], demangled=each) for each in [*names, "twin", "twin", "lone(int)"]
    )
    (tmp_path / "page.html").write_text(render_analysis(replace(found, kernels=kernels)), encoding="utf-8")
    page = visit(tmp_path / "page.html")
    expect(page.locator("tbody th a")).to_have_text(
        ["scale [float*]", "scale [double*]", "gemm<Shape> [3]", "gemm<Shape> [4]", "k [a::k]", "k [b::k]",
         "twin #1", "twin #2", "lone"]
    )  # fmt: skip
    page.get_by_role("link", name="double").click()
    expect(page.locator("h1")).to_contain_text("scale [double*]")
