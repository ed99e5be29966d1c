"""The flags that nvcc acts on: ours, and those that environment variables add."""

import os
from collections.abc import Mapping, Sequence

from xbackend.model.frontend import Value
from xbackend.toolchain.steering import flag_words, options_set_by, shareable, switch_of

_PREPEND, _APPEND = "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"
# nvcc.profile hands this one to the assembler.
_FOR_PTXAS = "PTXAS_FLAGS"
STEERING = (_PREPEND, _APPEND, _FOR_PTXAS, "(CUDAFE|NVVM|OCG)_FLAGS", "NVCC_CCBIN", "PYTORCH_NVCC")


def with_ambient_nvcc_flags(flags: Sequence[str], variables: Mapping[str, str] = os.environ) -> list[str]:
    """`flags` together with those from the environment, in nvcc's order."""
    before, after, for_ptxas = (
        flag_words(variables.get(name, "")) for name in (_PREPEND, _APPEND, _FOR_PTXAS)
    )
    return [*before, *flags, *after, *(f"-Xptxas={word}" for word in for_ptxas)]


def stated_nvcc_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """The flags in force, as a record states them. Of a switch that is given twice, nvcc takes the last."""
    last = {switch_of(flag): flag for flag in with_ambient_nvcc_flags(flags)}
    return tuple(map(shareable, last.values()))


def imposed_options(variables: Mapping[str, str]) -> dict[str, Value]:
    # A cell always passes these two, and so overrides what comes before it.
    ours = ("--fmad=", "-Xptxas=-O")
    before = (
        flag for flag in flag_words(variables.get(_PREPEND, "")) if not switch_of(flag).startswith(ours)
    )
    return options_set_by([*before, *with_ambient_nvcc_flags((), {**variables, _PREPEND: ""})])
