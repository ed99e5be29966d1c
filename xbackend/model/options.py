"""Compiler options and launch settings, each under one name for all frontends."""

from collections.abc import Mapping
from functools import cache

from xbackend.model.frontend import UNSET, Option, Value, backends

_COMMON = (
    Option("fast_math", False, "approximate and flushing math"),
    Option("fma_contraction", True, "fuse a multiply and an add"),
    Option("opt_level", 3, "ptxas's optimisation level", range(4)),
    Option("max_registers", UNSET, "a cap on a thread's registers", range(24, 256)),
    Option("line_info", True, "map instructions to source lines"),
    Option("debug", False, "a debug build, which is never ranked"),
    Option("block", UNSET, "threads a block, for variants that ask for it", (32, 64, 128, 256, 512, 1024)),
)
# Every frontend's key states these. It states the others only where they are changed.
_MATH_MODE = ("fast_math", "fma_contraction")


@cache
def all_options() -> dict[str, Option]:
    """The common options and the installed frontends' own, by name."""
    own = (option for frontend in backends().values() for option in frontend.options)
    return {option.name: option for option in (*_COMMON, *own)}


@cache
def default_options() -> Mapping[str, Value]:
    return {name: option.default for name, option in all_options().items()}


def switches_for(option: str) -> dict[str, str]:
    """What the option becomes in each frontend that supports it."""
    return {name: each.switches[option] for name, each in backends().items() if option in each.switches}


def changed(options: Mapping[str, Value]) -> dict[str, Value]:
    """The options that are not at their defaults."""
    return {name: value for name, value in options.items() if value != default_options().get(name)}


def stated(options: Mapping[str, Value]) -> dict[str, Value]:
    """The options as a cell's key holds them, which is the same however they were asked for."""
    every, differing = {**default_options(), **options}, changed(options)
    return {name: value for name, value in every.items() if name in _MATH_MODE or name in differing}


def missing_switch(backend: str, options: Mapping[str, Value]) -> str | None:
    """Why the backend cannot build with these options, or None if it can."""
    lacking = [name for name in changed(options) if name not in backends()[backend].switches]
    return f"{backend} has no switch for {' or '.join(lacking)}" if lacking else None
