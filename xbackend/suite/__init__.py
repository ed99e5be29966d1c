"""What a probe's author imports. docs/probes.md shows how the pieces fit."""

from xbackend.errors import Unsupported
from xbackend.model.code.intent import Chains, Has, Intent, Lacks
from xbackend.model.launch import Launch, PerSM, Scalar, Tensor, TensorMap, cdiv
from xbackend.model.runs.record import Work
from xbackend.suite.probe import Expected, Named, Parameter, Probe, Tolerance, Variant, block_size

__all__ = [
    "Chains",
    "Expected",
    "Has",
    "Intent",
    "Lacks",
    "Launch",
    "Named",
    "Parameter",
    "PerSM",
    "Probe",
    "Scalar",
    "Tensor",
    "TensorMap",
    "Tolerance",
    "Unsupported",
    "Variant",
    "Work",
    "block_size",
    "cdiv",
]
