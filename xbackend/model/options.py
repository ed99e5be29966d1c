"""Compiler options and launch settings, each under one name for all frontends."""

from collections.abc import Mapping
from dataclasses import dataclass

from xbackend.errors import UsageError, unknown_choice
from xbackend.model.typed import whole_number

Value = bool | int | float | str
# Left to the variant, or to the compiler.
UNSET = "default"
BOOLEANS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)


@dataclass(frozen=True)
class Option:
    name: str
    default: Value
    summary: str
    # What it becomes in each frontend. One that is missing here has no such switch.
    switches: Mapping[str, str]
    # Of a number; the others are true or false.
    values: range | tuple[int, ...] = ()

    def parse(self, given: Value) -> Value:
        text = str(given).strip().lower()
        if text == UNSET:
            return self.default
        if not self.values:
            if text not in BOOLEANS:
                raise unknown_choice(self.name, text, ("true", "false"))
            return BOOLEANS[text]
        if (number := whole_number(text)) is not None and number in self.values:
            return number
        if isinstance(self.values, range):
            limits = f"from {self.values[0]} up to {self.values[-1]}"
            raise UsageError(f"{self.name} cannot be {text!r}; choose a whole number {limits}, or {UNSET}")
        raise unknown_choice(self.name, text, (*self.values, UNSET))


_ALL = (
    Option(
        "fast_math", False, "approximate and flushing math", {"cuda": "--use_fast_math", "numba": "fastmath"}
    ),
    Option(
        "fma_contraction",
        True,
        "fuse a multiply and an add",
        {"cuda": "--fmad", "triton": "enable_fp_fusion", "numba": "NVVM's -fma"},
    ),
    Option(
        "opt_level",
        3,
        "ptxas's optimisation level",
        {"cuda": "-Xptxas -O", "triton": "ptx_options", "numba": "nvJitLink's -Xptxas -O"},
        range(4),
    ),
    Option(
        "max_registers",
        UNSET,
        "a cap on a thread's registers",
        {"cuda": "--maxrregcount", "triton": "maxnreg", "numba": "max_registers"},
        range(24, 256),
    ),
    Option(
        "line_info",
        True,
        "map instructions to source lines",
        {"cuda": "-lineinfo", "triton": "disable_line_info", "numba": "lineinfo"},
    ),
    Option("debug", False, "a debug build, which is never ranked", {"cuda": "-G", "numba": "debug"}),
    Option(
        "block",
        UNSET,
        "threads a block, for variants that ask for it",
        {"cuda": "blockDim", "triton": "num_warps, with its tile", "numba": "blockDim"},
        (32, 64, 128, 256, 512, 1024),
    ),
    Option("num_warps", UNSET, "warps that share one tile", {"triton": "num_warps"}, (1, 2, 4, 8, 16, 32)),
    Option("num_stages", UNSET, "depth of a loop's pipeline", {"triton": "num_stages"}, range(1, 17)),
)
OPTIONS = {option.name: option for option in _ALL}
DEFAULTS: Mapping[str, Value] = {option.name: option.default for option in _ALL}
# Every frontend's key states these. It states the others only where they are changed.
_MATH_MODE = ("fast_math", "fma_contraction")


def changed(options: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in options.items() if value != DEFAULTS.get(name)}


def stated(options: Mapping[str, Value]) -> dict[str, Value]:
    """The form that a key holds, which is the same however the options were asked for."""
    every = {**DEFAULTS, **options}
    return {name: value for name, value in every.items() if name in _MATH_MODE or value != DEFAULTS[name]}


def missing_switch(backend: str, options: Mapping[str, Value]) -> str | None:
    lacking = [name for name in changed(options) if backend not in OPTIONS[name].switches]
    return f"{backend} has no switch for {' or '.join(lacking)}" if lacking else None
