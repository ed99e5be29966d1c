import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.judging import write_beside
from xbackend.errors import UsageError, WrongResult
from xbackend.judge.guards import checksum
from xbackend.judge.verify import verify
from xbackend.judge.workspace import Workspace
from xbackend.suite import Expected, Tensor, Tolerance

LOOSE = Tolerance(0.01, 0.01)


def check(actual, expected, tolerance=LOOSE):
    return verify({"y": torch.as_tensor(actual)}, [Expected("y", torch.as_tensor(expected))], tolerance)


def test_the_error_is_reported():
    found = check([3.0, 4.03125], [3.0, 4.0])
    assert (found.max_abs_error, found.relative_l2_error) == (0.03125, 0.00625)


@given(st.integers(1, 50), st.integers(0, 49), st.sampled_from([math.nan, math.inf, -math.inf, 1.5]))
def test_one_bad_element_fails(size, position, value):
    actual = torch.ones(size)
    actual[position % size] = value
    with pytest.raises(WrongResult, match=rf"y\[{position % size}\]"):
        check(actual, torch.ones(size))


def test_zeros_fail_even_within_the_tolerance():
    with pytest.raises(WrongResult, match="all zero"):
        check([0.0, 0.0], [0.001, 0.002])


def test_a_check_that_zeros_would_pass_says_so():
    assert "proves nothing" in check([0.003, 0.0], [0.001, 0.002]).remarks[0]
    assert check([0.003, 1.0], [0.001, 1.0]).remarks == check([math.inf], [math.inf]).remarks == ()


def test_an_infinite_reference_allows_only_itself():
    assert check([math.inf], [math.inf]).max_abs_error == 0
    with pytest.raises(WrongResult):
        check([1.0], [math.inf])


def test_large_integers_are_compared_exactly():
    with pytest.raises(WrongResult):
        check([2**60 + 1], [2**60], Tolerance())


def test_a_reference_must_cover_the_output():
    with pytest.raises(UsageError, match="covers 1 of the 2"):
        check([1.0, 1.0], [1.0])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64"])
def test_unwritten_output_is_named(dtype):
    spec = Tensor("y", dtype, (4,))
    output = Workspace((), (spec,), "cpu").tensor(spec)
    output[:3] = 1
    with pytest.raises(WrongResult, match=r"y\[3\] was never written"):
        check(output, [1, 1, 1, 1])


@pytest.mark.parametrize("stray", [-1, 4])
def test_a_write_beside_the_output_is_seen(stray):
    spec = Tensor("y", "float32", (4,), offset_bytes=4)
    workspace = Workspace((), (spec,), "cpu")
    output = workspace.tensor(spec).zero_()
    workspace.check_guards()
    write_beside(output, stray)
    with pytest.raises(WrongResult, match="outside y, " + ("before" if stray < 0 else "past")):
        workspace.check_guards()
    workspace.check_guards()


@given(st.integers(1, 40), st.integers(0, 39))
def test_any_changed_input_byte_is_seen(size, position):
    spec = Tensor("x", "uint8", (size,))
    workspace = Workspace((spec,), (), "cpu")
    before = workspace.input_checksums()
    workspace.tensor(spec)[position % size] = 0x7F
    assert workspace.input_checksums() != before


@given(st.integers(0, 3), st.integers(0, 19_999), st.integers(0, 19_999))
def test_a_checksum_sees_a_swap_and_a_change_of_sign(offset, first, second):
    values = torch.arange(1, 20_004, dtype=torch.float64)[offset:][:20_000]
    swapped = values.clone()
    swapped[[first, second]] = values[[second, first]]
    assert (checksum([swapped]) == checksum([values])) == (first == second)
    assert checksum([-values[:16_380]]) != checksum([values[:16_380]])
    assert checksum([values.float()[offset:]]) == checksum([values.float()[offset:].clone()])
