"""The code viewer and the page of `diff` in Chromium."""

from dataclasses import replace

import pytest

import xbackend
from tests.helpers import REFERENCE, listing
from tests.page_helpers import cell, changed, reference, route_of, run_of, strided_loads
from tests.report.browsing import LAPTOP, PHONE, arrived, expect, saved
from xbackend.model.runs.record import Status

pytestmark = pytest.mark.browser
CUDA, TRITON, NUMBA = (cell("dependent_fma", each, "asm") for each in ("cuda", "triton", "numba"))
CHAINS = cell("independent_fma", "cuda", "asm")
CONFLICT = next(
    each for each in reference().records if each.key.name == "bank_conflict/cuda/strided" and each.hazards
)
# The least ratio of any text's luminance to that of the layers behind it, and where it is.
LEAST_CONTRAST = """selector => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const luminance = layers => {
        for (const colour of layers) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
            .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = own => own ? [...behind(own.parentElement), getComputedStyle(own).backgroundColor] : [];
    const lines = [...document.querySelectorAll(selector)];
    const kind = own => `${own.closest(selector).className} ${own.parentElement.tagName} ${own.className}`;
    const texts = lines.flatMap(line => [line, ...line.querySelectorAll('span')])
        .filter(each => each.textContent);
    const found = [...new Map(texts.map(each => [kind(each), each])).values()].flatMap(each =>
        ['plain', 'linked', 'pinned'].map(state => {
            each.closest(selector).classList.add(state);
            const [back, text] = [behind(each), [getComputedStyle(each).color]].map(luminance);
            const result = [Math.max(back / text, text / back), kind(each)];
            each.closest(selector).classList.remove(state);
            return result;
        }));
    return found.sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    records = [CUDA, TRITON, NUMBA, CHAINS, CONFLICT]
    return saved(tmp_path_factory.mktemp("code"), run_of(records))


@pytest.fixture(scope="module")
def diff_of_cells(tmp_path_factory):
    file, settings = tmp_path_factory.mktemp("diff") / "page.html", "@sm_90,dtype=float32,offset=0"
    xbackend.diff(*(f"{REFERENCE}:gelu/cuda/{each}{settings}" for each in ("naive", "tuned")), html=file)
    return file


def is_on_screen(element):
    """Whether its start can be seen, with nothing over it."""
    return element.evaluate(
        """own => {
            const box = own.getBoundingClientRect();
            return own.contains(document.elementFromPoint(box.left + 4, box.top + box.height / 2));
        }"""
    )


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def test_a_link_keeps_another_frontends_line_and_the_panes_and_opens_on_it(visit, report):
    page = visit(report, f"{route_of(CUDA)}?view=frontends")
    page.locator(".column").last.locator(".sass .line", has_text="STG").last.click()
    chosen = page.locator(".line.current").text_content()
    for stage, panes, viewport in (("All", 9, LAPTOP), ("SASS", 3, PHONE)):
        page.get_by_role("button", name=stage, exact=True).click()
        page = visit(report, page.url.partition("#/")[2], viewport)
        line = page.locator(".column").last.locator(".line.current")
        assert line.text_content() == chosen and is_on_screen(line)
        assert page.locator(".pane:visible").count() == panes
        assert page.get_by_role("button", name=stage, exact=True).get_attribute("aria-pressed") == "true"
    page.get_by_role("button", name="Stages").click()
    expect(page.locator(".column")).to_have_count(0)
    assert "at=" not in page.url and not page.locator(".line.current").count()


def test_a_hazard_leads_to_its_source_line_and_to_every_instruction(visit, report):
    hazard, kernel = CONFLICT.hazards[0], CONFLICT.artifacts[0]
    page, place = visit(report, route_of(CONFLICT), PHONE), hazard.sites[0].source
    callout = page.locator(".callouts .hazard")
    assert callout.locator(".quoted").text_content() == kernel.quoted_lines[place]
    callout.get_by_role("button", name=place).click()
    line = page.locator(".source .line.hazard")
    assert line.get_attribute("data-place") == place and is_on_screen(line.locator(".mark"))
    assert page.locator(".sass .line.hazard").count() == hazard.count > len(hazard.sites)
    reached = {site.address for site in hazard.sites}
    more = callout.get_by_role("button", name=f"and {hazard.count - len(hazard.sites)} more")
    for _ in range(hazard.count - len(hazard.sites)):
        more.dispatch_event("click")
        reached.add(int(page.url.rpartition(":")[2]))
    assert len(reached) == hazard.count
    assert is_on_screen(page.locator(".sass .line.hazard.current"))


def test_a_missing_file_and_an_unsupported_frontend_are_named(visit, tmp_path):
    refused = changed(CUDA, status=Status.UNSUPPORTED, cause="it needs sm_100", artifacts=(), timing=None)
    lost = TRITON.artifacts[0].files["sass"]
    run = replace(run_of([refused, TRITON, NUMBA]), read=lambda n: None if n == lost else reference().read(n))
    page = visit(saved(tmp_path, run), route_of(TRITON))
    sentence = f"No SASS: the run's {lost} is missing or damaged."
    expect(page.locator(".absence")).to_have_text([sentence])
    assert not page.locator("button.site").count()
    page.keyboard.press("f")
    expect(page.locator(".column .absence")).to_have_text(["unsupported: it needs sm_100", sentence])


def test_a_hazard_without_a_listing_is_counted_and_promises_no_more(visit, tmp_path):
    record = cell("histogram", "library", "bincount")
    hazard = next(each for each in record.main_artifact.hazards if each.count > len(each.sites))
    callout = visit(saved(tmp_path, run_of([record])), route_of(record)).locator(".callouts .hazard").first
    expect(callout).to_contain_text(f"({hazard.count} instructions in all)")
    assert " more" not in callout.locator(".sites").text_content()


def test_the_keyboard_scrolls_sideways_and_never_loses_the_focus(visit, report):
    page = visit(report, route_of(TRITON))
    press = page.keyboard.press
    for key in ("c", "ArrowLeft", "ArrowLeft", "Shift+ArrowRight"):
        press(key)
    assert focused(page) == "Source" and page.evaluate("document.activeElement.scrollLeft") > 0
    press("f")
    columns = page.locator(".column")
    expect(columns.nth(1).locator(".source .scroller")).to_be_focused()
    page.get_by_role("button", name="SASS", exact=True).dispatch_event("click")
    expect(columns.nth(1).locator(".sass .scroller")).to_be_focused()
    press("ArrowLeft")
    expect(columns.nth(0).locator(".sass .scroller")).to_be_focused()
    columns.nth(2).get_by_role("link").press("Enter")
    arrived(page, route_of(NUMBA))
    page.go_back()
    arrived(page, route_of(TRITON))
    expect(columns.nth(2).get_by_role("link")).to_be_focused()
    page.get_by_role("button", name="PTX", exact=True).press("f")
    expect(page.locator(".stages .sass .scroller")).to_be_focused()


@pytest.mark.exhaustive
def test_code_has_enough_contrast_in_both_themes_however_it_is_marked(visit, report, diff_of_cells):
    for file, route in ((report, route_of(CHAINS)), (report, route_of(CONFLICT)), (diff_of_cells, "")):
        page = visit(file, route)
        page.evaluate(
            "document.querySelectorAll('.line').forEach(({line}) => line.row % 32 || line.pane.reveal(line))"
        )
        for theme in ("light", "dark"):
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            ratio, where = page.evaluate(LEAST_CONTRAST, ".line, .pair")
            assert ratio >= 4.5, (theme, where)


def test_diff_names_its_sides_and_marks_the_operand_on_a_phone(visit, tmp_path):
    same = [f"FMUL R{n}, R1, {n}" for n in range(10, 20)]
    for folder, last in (("old", "FFMA R2, R10, 2, R11"), ("new", "FFMA R7, R10, 3, R11")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "k.sass").write_text(listing([*same, last, "EXIT"]))
    xbackend.diff(tmp_path / "old/k.sass", tmp_path / "new/k.sass", html=tmp_path / "page.html")
    page = visit(tmp_path / "page.html", viewport=PHONE)
    assert page.locator("h1").text_content() == "old/k.sass → new/k.sass"
    assert page.locator(".diff-head b").all_text_contents() == ["A: old/k.sass", "B: new/k.sass"]
    marks = page.locator(".pair mark")
    assert marks.all_text_contents() == ["2", "3"] and all(map(is_on_screen, marks.all()))
    page.locator(".fold").press("Enter")
    assert focused(page) == "Aligned instructions"


def test_diff_links_its_rows_to_both_sources(visit, diff_of_cells):
    page = visit(diff_of_cells)
    row = page.locator(".pair.changed").last
    places = [each.get_attribute("data-place") for each in row.locator("> div").all()]
    row.click()
    page = visit(diff_of_cells, page.url.partition("#/")[2])
    assert is_on_screen(page.locator(".pair.current"))
    assert [each.get_attribute("data-place") for each in page.locator(".source .pinned").all()] == places
    page.locator(".source").last.locator(".line.pinned").click()
    rows = page.locator(f'.pair:has([data-side=B][data-place="{places[1]}"])')
    assert rows.count() == page.locator(".pair.pinned").count() > 0
    page = visit(diff_of_cells, viewport=PHONE)
    assert page.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_list_of_kernels_shows_their_hazards_on_a_phone(visit, tmp_path):
    one = strided_loads(1)
    (tmp_path / "k.sass").write_text(one + one.replace("kernel", "other"))
    xbackend.analyze(tmp_path / "k.sass", html=tmp_path / "page.html")
    page = visit(tmp_path / "page.html", viewport=PHONE)
    assert is_on_screen(page.locator("tbody tr").first.get_by_text("uncoalesced").first)
    assert visit(tmp_path / "page.html").locator("tbody tr").first.inner_text().count("uncoalesced") == 1
