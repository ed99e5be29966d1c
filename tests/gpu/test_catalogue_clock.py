import pytest

import xbackend
from tests.gpu.test_launch import assert_all_ok
from tests.helpers import FRONTENDS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("probe", "variant", "settings"),
    [
        ("progress", "expression", {"operations": 24, "budget": 10_007}),
        ("lop3", "asm", {"depth": 5, "trips": 1}),
        ("registers", "plain", {"live": 136, "rows": 1, "columns": 3072}),
        ("bank_conflict", "strided", {"stride": 65, "step": 128, "trips": 35}),
        # Both an unrolled loop and its remainder run.
        ("independent_fma", "unguarded", {"chains": 3, "depth": 2, "trips": 39}),
    ],
    ids=str,
)
def test_any_size(probe, variant, settings, tmp_path):
    assert_all_ok(xbackend.run(probe, variants=variant, settings=settings, out=tmp_path))


def test_each_level_of_the_chase_is_another_level(tmp_path):
    """Cycles by the kernel's own clock, and only their order."""
    run = xbackend.run("latency", settings={"trips": 17}, out=tmp_path)
    assert_all_ok(run)
    for backend in FRONTENDS:
        cycles = {
            record.key.parameters["level"]: record.metrics["cycles_per_op"]
            for record in run.records
            if record.key.backend == backend
        }
        assert max(cycles["shared"], cycles["l1"]) < cycles["l2"] < cycles["dram"]
