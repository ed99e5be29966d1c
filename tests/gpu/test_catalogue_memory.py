import pytest

import xbackend
from tests.gpu.test_launch import assert_all_ok
from tests.helpers import FRONTENDS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("probe", "variants", "settings"),
    [
        ("stride", "plain", {"stride": 3, "n": 1}),
        ("coarsening", "plain", {"items": 16, "n": 100_003}),
        ("block_size", "plain", {"block": 32, "n": 0}),
        ("index_width", "narrow,wide", {"side": 5, "row": 7}),
        ("cache_hint", "read_only", {"entries": 5, "n": 1031}),
        ("divergence", "branch", {"data": "diverging", "depth": 33, "n": 1031}),
        ("convert", "signed", {"loads": "words", "n": 1031}),
    ],
    ids=str,
)
def test_any_size(probe, variants, settings, tmp_path):
    assert_all_ok(xbackend.run(probe, variants=variants, settings=settings, out=tmp_path))


def test_an_empty_kernel_is_launched_and_its_host_cost_recorded(tmp_path):
    run = xbackend.run("launch", variants="empty", out=tmp_path)
    assert_all_ok(run)
    assert len(run.records) == len(FRONTENDS)
    for record in run.records:
        (launch,) = record.launches
        assert "no_arguments" in launch.name and record.host_us > 0


def test_eager_relu_scale_takes_two_launches_and_compiled_one(tmp_path):
    run = xbackend.run("relu_scale", variants="eager,compiled", settings={"n": 100_003}, out=tmp_path)
    assert_all_ok(run)
    assert {record.key.variant: len(record.launches) for record in run.records} == {"eager": 2, "compiled": 1}
