import pytest

import xbackend

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("variants", "sizes", "cells"),
    [
        # Three different sizes, a band of tiles that is not full, and stages that wrap around.
        ((), {"m": 768, "n": 512, "k": 320}, 49),
        # Fewer steps than stages.
        ("tensor,tma,specialized,persistent,overlapped,clustered", {"m": 256, "n": 256, "k": 64}, 23),
        # More tiles than multiprocessors, in two bands.
        ("persistent,overlapped,clustered", {"m": 2304, "n": 4096, "k": 192}, 11),
    ],
    ids=str,
)
def test_every_variant_is_right(variants, sizes, cells, tmp_path):
    run = xbackend.run("matmul", variants=variants, settings=sizes, out=tmp_path)
    assert not [(str(record.key), record.cause) for record in run.failed]
    assert sum(record.status == "ok" for record in run.records) == cells
