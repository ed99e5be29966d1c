"""Assertions on compiled code, for tests that need no GPU. docs/testing.md shows them in use."""

from xbackend.testing.assertions import (
    assert_chains,
    assert_fused,
    assert_intent,
    assert_loads,
    assert_no_fp64,
    assert_no_hazards,
    assert_no_spill,
    assert_registers,
    assert_stores,
)

__all__ = [
    "assert_chains",
    "assert_fused",
    "assert_intent",
    "assert_loads",
    "assert_no_fp64",
    "assert_no_hazards",
    "assert_no_spill",
    "assert_registers",
    "assert_stores",
]
