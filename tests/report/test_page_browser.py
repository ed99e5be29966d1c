"""The page in Chromium. Every test also fails on a console error, a dialog or a request."""

import re
from dataclasses import fields, replace

import pytest
from typer.testing import CliRunner

import xbackend
from tests.helpers import FRONTENDS, loop_listing
from tests.page_helpers import (
    HOSTILE,
    HOSTILE_SHOWN,
    cell,
    changed,
    hostile_run,
    reference,
    route_of,
    run_of,
    swept,
)
from tests.profiles import gpt, with_text
from tests.report.browsing import PHONE, arrived, expect, saved
from xbackend.api.results import Fusion
from xbackend.cli.app import app
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.runs import fusion
from xbackend.report.runs.stored import reproduce

pytestmark = pytest.mark.browser
CHAIN = cell("dependent_fma", "cuda", "expression")
COLUMNS = (*FRONTENDS, "gluon")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    records = [each for each in reference().records if each.key.probe == "dependent_fma"]
    records += [cell("independent_fma", "cuda", "asm"), cell("gelu", "cuda", "tuned")]
    records += [cell("histogram", "cuda", "naive"), cell("histogram", "library", "cub")]
    return saved(tmp_path_factory.mktemp("page"), run_of(records), run_of(swept(), "sweeps"))


def places(page, selector):
    return page.eval_on_selector_all(selector, "lines => lines.map(line => line.dataset.place)")


def is_in_sight(line):
    return line.evaluate(
        """line => {
            const [own, pane] = [line, line.closest('.scroller')].map(each => each.getBoundingClientRect());
            return own.top >= pane.top && own.bottom <= pane.bottom;
        }"""
    )


def test_clicks_lead_from_the_matrix_to_a_cell_and_back(visit, report):
    page = visit(report)
    row = page.locator(".matrix tbody tr").first
    assert row.locator(".badge, .rank").all_text_contents() == ["● stable", "tie"] * len(COLUMNS)
    row.get_by_role("link", name="dependent_fma").click()
    arrived(page, "probe/dependent_fma")
    assert page.locator(".beside h2").first.text_content() == "Observation"
    page.locator(".tile.transformed .cover").first.click()
    arrived(page, route_of(CHAIN))
    assert page.locator("pre").text_content() == reproduce(CHAIN)
    page.go_back()
    arrived(page, "probe/dependent_fma")
    page.go_back()
    arrived(page, "")


def test_hover_and_click_link_the_three_stages(visit, report):
    page = visit(report, route_of(CHAIN))
    line = page.locator(".sass .line.chain").nth(2)
    place = line.get_attribute("data-place")
    line.hover()
    assert places(page, ".source .linked") == [place]
    assert page.locator(".source .linked").text_content().endswith(CHAIN.artifacts[0].quoted_lines[place])
    assert places(page, ".ptx .linked") == [place] * 128
    assert places(page, ".sass .linked") == [place] * CHAIN.artifacts[0].shape.source_lines[place]

    assert not is_in_sight(page.locator(".sass .line", has_text="STG").last)
    page.locator(".ptx .line", has_text="st.global").last.click()
    page.mouse.move(0, 0)
    assert not places(page, ".linked")
    assert len(set(places(page, ".line.pinned")) - {place}) == 1
    assert all(is_in_sight(page.locator(f".{stage} .pinned").last) for stage in ("source", "sass"))

    # The address now names that line.
    page = visit(report, page.url.partition("#/")[2])
    assert "st.global" in page.locator(".line.current").text_content()
    assert is_in_sight(page.locator(".line.current"))


def test_marks_the_graph_and_control_codes(visit, report):
    page = visit(report, route_of(CHAIN))
    counts = [
        page.locator(each).count() for each in (".sass .chain", ".sass .inserted", ".node", ".node.critical")
    ]
    loop = CHAIN.artifacts[0].shape.main_loop
    assert counts == [loop.links, loop.other, loop.instructions, loop.critical_length]
    assert is_in_sight(page.locator(".sass .heading.loop"))
    site = CHAIN.verdict.evidence[0].sites[1]
    page.locator(".site").nth(1).click()
    assert page.locator(".line.current").text_content() == f"{site.address:04x}+{site.control}{site.text}"
    page.locator(".current .control-code").hover()
    expect(page.locator("#tip")).to_contain_text(f"Stalls {int(site.control[-1], 16)} cycle")
    page.locator(".node.chain").nth(5).click()
    assert "FFMA" in page.locator(".sass .current").text_content()

    page = visit(report, route_of(cell("independent_fma", "cuda", "asm")))
    marks = page.eval_on_selector_all(
        ".sass .chain .mark",
        "all => all.map(each => [each.textContent, getComputedStyle(each).backgroundColor])",
    )
    assert len(set(map(tuple, marks))) == len(dict(marks)) == len(set(dict(marks).values())) == 8


def test_hazards_waits_and_a_baselines_kernels(visit, report):
    record = cell("histogram", "cuda", "naive")
    page = visit(report, route_of(record))
    page.locator(".callouts .hazard .site").first.click()
    assert page.locator(".line.hazard.current .flag").text_content() == record.hazards[0].rule
    page.locator(".sass .control-code", has_text=re.compile(r"^\d\d:")).last.hover()
    expect(page.locator("#tip")).to_contain_text(
        re.compile(r"Waits for scoreboard \d, last taken above by \w+")
    )

    page = visit(report, route_of(cell("histogram", "library", "cub")))
    expect(page.locator("main")).to_contain_text("does not keep this kernel's PTX and SASS")
    page.get_by_role("button", name="DeviceHistogramInitKernel").click()
    expect(page.locator(".callouts")).to_have_count(0)


def test_the_keyboard_reaches_everything(visit, report):
    page = visit(report)
    press = page.keyboard.press
    press("/")
    page.keyboard.type("dependent_fma")
    assert page.locator(".matrix:visible").first.locator("tbody tr:visible").count() == 2
    for key in ("Enter", "ArrowRight", "ArrowRight", "Enter"):
        press(key)
    arrived(page, route_of(cell("dependent_fma", "triton", "unguarded")))
    press("j")
    arrived(page, route_of(cell("dependent_fma", "triton", "controlled")))
    press("j")
    arrived(page, route_of(cell("dependent_fma", "triton", "asm")))
    for key in ("c", "ArrowDown"):
        press(key)
    before = int(page.url.rpartition(":")[2])
    press("ArrowDown")
    assert page.url.endswith(f"at=sass:{before + 16}")
    press("Enter")
    expect(page.locator("#tip")).to_contain_text("Stalls")
    press("ArrowLeft")
    assert page.evaluate("document.activeElement.ariaLabel") == "PTX"
    press("Escape")
    assert not page.locator(".pinned, .current").count()
    press("f")
    expect(page.locator(".column-head a")).to_have_text([f"{each}/asm" for each in COLUMNS])
    assert page.locator(".column .pane").count() == 3 * len(COLUMNS)
    page.get_by_role("button", name="SASS", exact=True).click()
    assert page.locator(".column .pane:visible").count() == len(COLUMNS)
    press("?")
    expect(page.locator("dialog")).to_be_visible()
    press("Escape")
    press("u")
    arrived(page, "probe/dependent_fma")


def test_curves_are_drawn_to_scale_and_lead_to_their_cells(visit, report):
    page = visit(report, "2/probe/dependent_fma")
    plot = page.locator(".plot").first
    plot.get_by_label("Measure").select_option(label="median µs")
    for backend in ("cuda", "numba"):
        plot.get_by_role("button", name=backend).click()
    points = plot.locator(".canvas .series a")
    xs, ys = zip(
        *((box["x"], box["y"]) for box in (each.bounding_box() for each in points.all())), strict=True
    )
    # Both axes are logarithmic, and each value is four times the last.
    assert xs[3] - xs[2] == pytest.approx(xs[1] - xs[0], abs=1) and xs[1] > xs[0]
    assert ys[3] - ys[2] == pytest.approx(ys[1] - ys[0], abs=1) and ys[1] < ys[0]
    points.nth(1).click()
    arrived(page, f"2/{route_of(swept()[5])}")
    assert page.locator(".here").count() == page.locator(".map [aria-current]").count() + 1


def test_a_prediction_is_drawn_with_its_band_and_by_source_line(visit, tmp_path):
    (kernel,) = CHAIN.artifacts
    place, records = next(iter(kernel.quoted_lines)), []
    for depth in (8, 16, 32):
        time = PredictedTime(gpu="H100", calibrated=True, time_us=depth, error=0.25, limiter=Limiter.FP32)
        own = replace(kernel, predicted=time, predicted_us_by_line={place: depth * 0.75})
        untimed = {"timing": None, "warm_timing": None, "metrics": {}, "artifacts": (own,)}
        records.append(changed(CHAIN, None, {"parameters": {"depth": depth}}, predicted=time, **untimed))
    page = visit(saved(tmp_path, run_of(records)), route_of(records[0]), PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    line = page.locator(f'.pane.source [data-place="{place}"]')
    line.scroll_into_view_if_needed()
    expect(line.locator(".cost")).to_have_text("~75%")
    expect(page.locator(".meter.predicted")).to_have_text("~8.00 ±25%")
    point = page.locator(".plot .canvas a").first
    assert "~ predicted µs: 8 (6.4 to 10)" in point.get_attribute("data-tip")
    assert re.fullmatch(r"M-4 -[\d.]+h8m-4 0V[\d.]+m-4 0h8", point.locator(".curve").get_attribute("d"))


def test_both_themes_follow_the_system_and_the_switch(visit, report):
    def brightness():
        colours = page.evaluate(
            "[getComputedStyle(document.body)].flatMap(s => [s.backgroundColor, s.color])"
        )
        back, text = (int(re.findall(r"\d+", each)[1]) for each in colours)
        return back - text

    page = visit(report)
    assert brightness() > 180
    page.emulate_media(color_scheme="dark")
    assert brightness() < -180
    page.keyboard.press("t")
    assert brightness() > 180
    page.emulate_media(color_scheme="light")


def test_no_view_is_wider_than_a_phone(visit, report):
    page = visit(report, viewport=PHONE)
    routes = (
        "probe/gelu",
        route_of(CHAIN),
        "2/probe/dependent_fma",
        f"2/{route_of(swept()[-1])}",
        "%gone",
        "",
    )
    for route in routes:
        page.evaluate("route => location.hash = '/' + route", route)
        arrived(page, route)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_hostile_text_stays_text(visit, tmp_path):
    page = visit(saved(tmp_path, hostile_run()))
    assert page.title().startswith(HOSTILE_SHOWN)
    for _ in range(3):
        assert HOSTILE_SHOWN in page.locator("h1").text_content()
        everything = page.evaluate("document.querySelector('main').outerHTML.toWellFormed()")
        assert not {"\u202e", "\x1b", "\ufffd"} & set(everything)
        assert not page.locator("img, main script").count()
        here = page.locator("main").get_attribute("data-route")
        if not here.startswith("cell/"):
            page.keyboard.press("j")
            expect(page.locator("main")).not_to_have_attribute("data-route", here)
    assert HOSTILE_SHOWN in page.locator(".source .line").first.text_content()


def test_a_file_that_was_cut_short_says_so(visit, report, tmp_path):
    whole = report.read_bytes()
    (tmp_path / "cut.html").write_bytes(whole[: whole.index(b"</script>", whole.index(b"<script>")) + 2000])
    page = visit(tmp_path / "cut.html", f"2/{route_of(swept()[0])}")
    assert "cut short" in page.locator("main").text_content()
    assert len(page.faults) == 1
    page.faults.clear()


def test_the_policy_refuses_a_request(visit, report):
    page = visit(report)
    refused = """new Promise(done => {
        addEventListener('securitypolicyviolation', event => done(event.effectiveDirective));
        fetch('data:,').catch(() => {});
    })"""
    assert page.evaluate(refused) == "connect-src"
    page.goto("about:blank")
    assert all("data:," in each for each in page.faults)
    page.faults.clear()


def written(tmp_path, command, *arguments, status=0):
    file = tmp_path / f"{command}.html"
    result = CliRunner().invoke(app, [command, "--html", str(file), *map(str, arguments)])
    assert result.exit_code == status, result.exception
    return file


def test_analyze_shows_sass_and_ptx(visit, tmp_path):
    files = CHAIN.artifacts[0].files
    for stage in ("sass", "ptx"):
        (tmp_path / stage).write_text(reference().read(files[stage]))
    page = visit(written(tmp_path, "analyze", tmp_path / "sass", "--expect=FFMA:1x128", status=1))
    assert page.locator("h1 .badge").text_content() == "▲ transformed"
    assert page.locator(".sass .inserted").count() == 128
    page = visit(written(tmp_path, "analyze", tmp_path / "ptx"))
    assert page.locator(".ptx .chain").count() == 128


def test_diff_aligns_and_folds(visit, tmp_path):
    same = [f"FMUL R{n}, R1, {n}" for n in range(10, 30)]
    for name, last in (("a", ["FADD R2, R2, R3"]), ("b", ["FADD R2, R2, R3", "MUFU.EX2 R4, R2"])):
        (tmp_path / name).write_text(loop_listing([*same, *last]))
    page = visit(written(tmp_path, "diff", tmp_path / "a", tmp_path / "b"))
    assert page.locator("h1").text_content() == "a → b"
    assert page.locator(".pair.added").text_content() == "+0160MUFU.EX2 R4, R2"
    shown = page.locator(".pair").count()
    page.get_by_role("button", name="Show 19 equal instructions").click()
    assert page.locator(".pair").count() == shown + 19


@pytest.mark.compiles
def test_inspect_shows_the_users_file(visit, tmp_path):
    (tmp_path / "k.cu").write_text("// mine\n__global__ void twice(float* x) {\n  x[threadIdx.x] *= 2;\n}\n")
    page = visit(written(tmp_path, "inspect", tmp_path / "k.cu"))
    assert page.locator(".source .line").first.text_content().endswith("// mine")
    page.locator(".source .line").nth(2).hover()
    assert "STG" in "".join(page.locator(".sass .linked").all_text_contents())


def test_fusion_lists_its_steps_and_their_code(visit, tmp_path, monkeypatch):
    artifact = cell("gelu", "inductor", "compiled").artifacts[0]
    stages = {stage: reference().read(name) for stage, name in artifact.files.items()}
    name = artifact.name
    built = replace(artifact, stages=stages)
    kernel = fusion.FusedKernel(
        **{each.name: getattr(built, each.name) for each in fields(built)},
        number=2,
        candidates=(replace(built, config={"XBLOCK": 512}), replace(built, config={"XBLOCK": 1024})),
    )
    split, call = fusion.Split(1, 2, "it reads a library's result"), fusion.ExternCall(1, name="mm")
    compiled = fusion.Compiled((kernel,), (call,), (), (), (split,), (), 4096)
    eager = fusion.Eager((fusion.AtenOperation("mm"), fusion.AtenOperation("gelu")), 8192)
    monkeypatch.setattr(
        xbackend, "fusion", lambda *_, **__: Fusion("f", "sm_90", None, eager, compiled, 2048)
    )
    page = visit(written(tmp_path, "fusion", "model.py:f"))
    assert page.locator(".lead").text_content().startswith("Compiled, it moves 4 KiB")
    assert page.locator("main h2").all_text_contents() == ["1. mm", f"2. {name}"]
    assert split.reason in page.locator(".facts").first.text_content()
    page.get_by_role("link", name="XBLOCK=1024").click()
    expect(page.locator(".pane-head b")).to_have_text(["Source", "PTX", "SASS"])
    assert "tl.store" in "".join(page.locator(".source .used").all_text_contents())


@pytest.mark.compiles
def test_a_simulation_shows_its_fault_and_keeps_source_as_text(visit, tmp_path):
    line = "y[threadIdx.x] = 1;  // <img src=x onerror=alert(1)>"
    (tmp_path / "k.cu").write_text(f"__global__ void fill(float *y) {{\n{line}\n}}\n")
    one = xbackend.simulate(tmp_path / "k.cu", "float32:31", grid=1, block=32, html=tmp_path / "one.html")
    page = visit(tmp_path / "one.html")
    expect(page.locator(".callouts li")).to_contain_text(f"k.cu:2  {line}")
    page.get_by_text("By instruction").click()
    expect(page.locator("tr", has_text="STG")).to_contain_text("out-of-bounds")
    xbackend.write_report(type(one).of(one.launches * 2, title="twice"), html=tmp_path / "two.html")
    page = visit(tmp_path / "two.html", viewport=PHONE)
    page.get_by_text("2. fill").click()
    expect(page.locator(".lead")).to_have_text("1 fault.")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_a_simulation_s_finding_names_every_instruction_under_its_line(visit, tmp_path):
    line = "for (int k = 0; k < 10; ++k) sum += x[(i * 10 + k) * 64];"
    body = f"int i = blockIdx.x * 256 + threadIdx.x;\nfloat sum = 0;\n#pragma unroll\n{line}\ny[i] = sum;"
    (tmp_path / "k.cu").write_text(f"__global__ void add(const float *x, float *y) {{\n{body}\n}}\n")
    arrays = ("float32:2^28", "float32:2^18")
    found = xbackend.simulate(tmp_path / "k.cu", *arrays, grid=1024, block=256, html=tmp_path / "page.html")
    loads = [f"{each.address:#06x}" for each in found.launches[0].by_instruction if "LDG" in each.text]
    page = visit(tmp_path / "page.html")
    expect(page.locator(".lead")).to_contain_text(["No faults", "predicted"])
    assert len(loads) == 10
    assert page.locator(".facts dd").nth(2).text_content() == f"k.cu:5  {line}\n{' '.join(loads)}"


@pytest.fixture(scope="module")
def profile_page(tmp_path_factory):
    return xbackend.write_report(gpt(), html=tmp_path_factory.mktemp("profile") / "page.html")["html"]


@pytest.mark.exhaustive
def test_a_profiles_tree_goes_down_to_the_sass_by_keyboard(visit, profile_page):
    page = visit(profile_page)
    expect(page.locator("p.lead")).to_contain_text("A step takes 10.0 ms")
    rows = page.locator(".tree tbody tr")
    before = rows.count()
    for name in ("h.*", "scale"):
        rows.get_by_role("link", name=name, exact=True).focus()
        page.keyboard.press("ArrowRight")
    assert rows.count() == before + 3
    rows.get_by_role("link", name="h.*").focus()
    page.keyboard.press("ArrowLeft")
    assert rows.count() == before
    page.keyboard.press("ArrowRight")
    rows.get_by_role("link", name="k", exact=True).press("Enter")
    expect(page.locator(".viewer")).to_contain_text("STG")
    page.keyboard.press("u")
    expect(page.locator("h1")).to_have_text("Kernels")


@pytest.mark.exhaustive
def test_a_profiles_timeline_shows_idle_time_and_zooms(visit, profile_page):
    page = visit(profile_page)
    canvas, readout = page.locator(".timeline .canvas"), page.locator(".readout")
    idle = canvas.locator(".busy.idle").bounding_box()
    assert idle["width"] == pytest.approx((canvas.bounding_box()["width"] - 80) / 10, abs=2)
    page.mouse.move(idle["x"] + 20, idle["y"] + 10)
    expect(readout).to_have_text("1 ms at 9 ms: idle")
    page.mouse.down()
    page.mouse.move(idle["x"] - 200, idle["y"] + 10)
    page.mouse.up()
    zoomed = canvas.locator(".busy.idle").bounding_box()
    assert zoomed["width"] == pytest.approx(10 * idle["width"] * 20 / 220, abs=3)
    page.mouse.move(0, 0)
    for key in ("0", "ArrowLeft", "ArrowLeft", "ArrowLeft", "+"):
        canvas.press(key)
    expect(readout).to_contain_text("4 ms at 3.3 ms: mm bfloat16 8192x768, 768x50257")
    expect(canvas.locator(".busy.idle")).to_have_count(0)
    canvas.press("Enter")
    expect(page.locator("main")).to_have_attribute("data-route", "row/o1")


@pytest.mark.exhaustive
def test_a_profile_fits_a_phone_and_keeps_users_text(visit, tmp_path):
    file = xbackend.write_report(with_text(HOSTILE), html=tmp_path / "page.html")["html"]
    for route in ("row/m1", ""):
        page = visit(file, route, PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        expect(page.locator(".callouts")).to_contain_text(HOSTILE_SHOWN)
        assert page.locator("img").count() == 0
    expect(page.locator("text.point")).to_contain_text("o1 </script>")
    assert page.locator(".tree").bounding_box()["width"] <= PHONE["width"]
