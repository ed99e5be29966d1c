"""The pages of measured results in Chromium: a script's, a profile's and a timed fusion's.

tests/gpu/test_pages.py stored them on an H200. They are kept without the libraries' code.
"""

import gzip
import shutil

import pytest

import xbackend
from tests.helpers import ROOT
from tests.report.browsing import PHONE, expect

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = shutil.copytree(ROOT / "tests/stored/measured-1", tmp_path_factory.mktemp("pages") / "results")
    for packed in root.glob("*/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    return {
        each.name: xbackend.write_report(xbackend.open_run(each), html=each / "page.html")["html"]
        for each in root.iterdir()
    }


def test_a_script_s_page_leads_from_its_times_to_a_kernel_s_hazard_and_code(visit, pages):
    page = visit(pages["script"])
    expect(page.locator(".lead")).to_contain_text(
        "225 launches, 33,818 us on the GPU. Your own kernels take 0.15% of that, and libraries the rest. "
        "No hazard found in your own kernels is worth 2%"
    )
    rows = page.locator("tbody tr:visible")
    expect(rows.first).to_contain_text("11,590")
    page.get_by_label("Filter rows").fill("triton")
    expect(rows).to_have_count(1)
    rows.get_by_role("link", name="gather_column").click()
    expect(page.locator(".callouts")).to_contain_text("512 bytes apart")
    for text in ("tl.load(x + rows * stride)", "LDG.E"):
        expect(page.locator(".viewer")).to_contain_text(text)


def test_a_profile_s_page_leads_from_its_timeline_to_the_costliest_call(visit, pages):
    page = visit(pages["profile"])
    expect(page.locator("p.lead")).to_contain_text("A step takes 24.5 ms: the GPU is busy for 21.9 ms")
    expect(page.locator(".callouts > *").first).to_contain_text("misaligned-matmul")
    expect(page.locator("main")).not_to_contain_text("Predicted")
    timeline = page.locator(".timeline .canvas")
    timeline.scroll_into_view_if_needed()
    box = timeline.get_by_text("addmm").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 5)
    expect(page.locator(".readout")).to_contain_text("addmm bfloat16 50257, 4096x1024, 1024x50257")
    page.mouse.click(box["x"] + 50, box["y"] + 5)
    expect(page.locator("main")).to_have_attribute("data-route", "row/o1")
    expect(page.locator("main")).to_contain_text("9.84 ms")


def test_a_timed_fusion_s_page_leads_from_both_times_to_the_chosen_candidate(visit, pages):
    page = visit(pages["fusion"])
    expect(page.locator(".lead")).to_contain_text("Compiled, it takes 29.1 µs")
    sides = page.locator("table").first.locator("tbody tr")
    for number, time in enumerate(("33.5", "29.1")):
        expect(sides.nth(number).get_by_text(time, exact=True)).to_be_visible()
    page.locator("tbody th", has_text="chosen").get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("XBLOCK=1024")
    expect(page.locator(".viewer")).to_contain_text("LDG.E.128")


def test_each_fits_a_phone(visit, pages):
    for file in pages.values():
        assert visit(file, "", PHONE).evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
