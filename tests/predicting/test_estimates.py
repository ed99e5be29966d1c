"""The estimates of torch's operations, against their times in the reference run."""

import pytest

from benchmarks.estimates import estimate_of
from tests.helpers import reference_run
from xbackend.suite.loader import Suite


@pytest.mark.parametrize("probe", ["softmax", "rms_norm", "cross_entropy"])
@pytest.mark.parametrize("variant", ["eager", "functional"])
def test_most_times_of_an_operation_on_rows_lie_within_the_band(probe, variant):
    cells = [
        each for each in reference_run().records if (each.key.probe, each.key.variant) == (probe, variant)
    ]
    suite = Suite.open()
    found = [(each.timing.median_us, estimate_of(each, suite)) for each in cells]
    within = [abs(measured_us / each.time_us - 1) <= each.error for measured_us, each in found]
    assert len(within) == 8 and sum(within) >= 6
