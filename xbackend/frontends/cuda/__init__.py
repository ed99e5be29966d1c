"""Raw CUDA C++, built by nvcc."""

from pathlib import Path

from xbackend.frontends.cuda.flags import STEERING, imposed_options
from xbackend.frontends.cuda.remedies import REMEDIES
from xbackend.model.frontend import Clues, Frontend
from xbackend.model.launch import CLUSTERS, TENSOR_MAPS


def _recognise(clues: Clues) -> int:
    """The weakest claim, on C++ kernels from a file. A launched kernel is labelled by its library."""
    return int(clues.library is None and (bool(clues.sources) or clues.name.startswith("_Z")))


FRONTEND = Frontend(
    name="cuda",
    probes=f"{__name__}.probes",
    user_kernels=f"{__name__}.user_kernels",
    stand_in=f"{__name__}.stand_in",
    launches_through="ctypes",
    position=0,
    always_planned=True,
    install_hint="it needs torch, ninja, nvcc and a C++ compiler that nvcc supports",
    source_suffix=".cu",
    header_suffix=".cuh",
    builds_families=True,
    launch_features=(TENSOR_MAPS, CLUSTERS),
    template=Path(__file__).with_name("template"),
    packages=("torch",),
    main_versions=("nvcc",),
    variables=(
        "NVCC_.*",
        "PTXAS_.*",
        "CUDA_(HOME|PATH).*",
        "CC|CXX",
        "CPATH|CPLUS_INCLUDE_PATH",
        "(SYSTEM_)?INCLUDES",
    ),
    steering=STEERING,
    imposed_options=imposed_options,
    switches={
        "fast_math": "--use_fast_math",
        "fma_contraction": "--fmad",
        "opt_level": "-Xptxas -O",
        "max_registers": "--maxrregcount",
        "line_info": "-lineinfo",
        "debug": "-G",
        "block": "blockDim",
    },
    remedies=REMEDIES,
    recognise=_recognise,
)
