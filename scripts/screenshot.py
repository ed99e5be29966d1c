"""Make the README's picture from the reference run: python -m scripts.screenshot [CELL]."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

import xbackend
from benchmarks.browser import DRAWN, chromium

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_CELL = "independent_fma/triton/expression@sm_90,chains=8,depth=16"


def main(cell: str = DEFAULT_CELL) -> None:
    run = xbackend.open_run(ROOT / "results/reference")
    slug = run.cell(cell).key.slug
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        file = Path(folder, "report.html")
        xbackend.write_report(run, html=file)
        page = browser.new_page(viewport={"width": 1366, "height": 740}, color_scheme="light")
        page.goto(f"{file.as_uri()}#/cell/{slug}")
        page.wait_for_selector(DRAWN)
        code = page.locator(".stages").bounding_box()
        assert code is not None
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    picture = picture.crop((0, 0, picture.width, round(code["y"] + code["height"]) + 12))
    # A palette makes the file a third as large.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(ROOT / "docs/report.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
