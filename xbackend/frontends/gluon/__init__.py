"""Gluon: Triton's compiler, with the layouts and the pipelines written by hand."""

from dataclasses import replace
from typing import Any

from xbackend.frontends import triton
from xbackend.frontends.gluon.remedies import REMEDIES


def is_gluon(kernel: Any) -> bool:
    """Whether it is a Gluon kernel, or an autotuner or heuristics around one."""
    while not hasattr(kernel, "is_gluon"):
        if not (hasattr(kernel, "arg_names") and hasattr(kernel, "fn")):
            return False
        kernel = kernel.fn
    return not isinstance(kernel, type) and kernel.is_gluon() is True


FRONTEND = replace(
    triton.FRONTEND,
    name="gluon",
    probes=f"{__name__}.probes",
    # Triton's stand-in takes its launches.
    stand_in="",
    position=5,
    always_planned=False,
    template=None,
    claims=is_gluon,
    switches={name: each for name, each in triton.FRONTEND.switches.items() if name != "num_stages"},
    options=(),
    remedies=REMEDIES,
    symptom_hints={"bank-conflict": "Gluon: a swizzled shared layout"},
    # Its machine code bears no mark that Triton's lacks.
    recognise=lambda clues: 0,
)
