"""The compilers and the GPU that cells are built with and run on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from xbackend.model.runs.key import digest
from xbackend.model.runs.record import Device
from xbackend.toolchain.steering import STEERING, steering
from xbackend.toolchain.tools import package_folders
from xbackend.toolchain.versions import versions

_VARIABLES = (
    "NVCC_",
    "PYTORCH_NVCC",
    "TRITON_",
    "TORCHINDUCTOR_",
    "NUMBA_",
    "PTXAS_",
    "DISABLE_",
    "LLVM_",
    "CUDA_HOME",
    "CUDA_PATH",
)
_EXACT_VARIABLES = (*STEERING, "CC", "CXX", "CPATH", "CPLUS_INCLUDE_PATH", "INCLUDES", "SYSTEM_INCLUDES")


@dataclass(frozen=True)
class Environment:
    # Of the tools. The variables that change their code are among them, so their cells replace no others.
    versions: Mapping[str, str]
    device: Device | None = None
    # Those that compilers read.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Where each frontend is. Version numbers alone would miss one that another copy shadows.
    folders: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The hash that stands for this environment in a cell's key."""
        return digest(self.versions, self.device)[:8]


def this_environment(device: Device | None = None) -> Environment:
    """Imports no frontend."""
    return Environment(
        versions() | steering(os.environ),
        device,
        {k: v for k, v in os.environ.items() if k.startswith(_VARIABLES) or k in _EXACT_VARIABLES},
        {name: repr(package_folders(name)) for name in ("torch", "triton", "numba")},
    )
