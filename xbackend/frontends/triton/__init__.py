"""Triton."""

from collections.abc import Mapping
from pathlib import Path

from xbackend.frontends.triton.remedies import REMEDIES
from xbackend.model.frontend import UNSET, Clues, Frontend, Option, Value
from xbackend.model.launch import CLUSTERS, TENSOR_MAPS
from xbackend.toolchain.steering import flag_words, options_set_by

# Triton's launcher has either name, by its version. Inductor also has one of its own, in torch's bindings.
LAUNCHERS = ("__triton_launcher", "cuda_utils", "libtorch_python")


def _recognise(clues: Clues) -> int:
    if (
        clues.has_scratch_pointers
        or clues.listing == "Triton SASS"
        or (clues.library or "").startswith(LAUNCHERS)
    ):
        return 4
    return 2 if any(source.endswith(".py") for source in clues.sources) else 0


def _imposed_options(variables: Mapping[str, str]) -> dict[str, Value]:
    found = options_set_by(f"-Xptxas={word}" for word in flag_words(variables.get("PTXAS_OPTIONS", "")))
    if variables.get("DISABLE_PTXAS_OPT", "").lower() in ("1", "true", "on", "yes", "y"):
        found["opt_level"] = 0
    return found


FRONTEND = Frontend(
    name="triton",
    probes=f"{__name__}.probes",
    user_kernels=f"{__name__}.user_kernels",
    stand_in=f"{__name__}.stand_in",
    launches_through="triton",
    position=1,
    always_planned=True,
    install_hint="run `pip install 'triton>=3.6'`; launching also needs a C compiler and Python's headers",
    launch_features=(TENSOR_MAPS, CLUSTERS),
    template=Path(__file__).with_name("template"),
    packages=("triton",),
    main_versions=("triton",),
    modules=("triton",),
    tool_folders=("triton/backends/nvidia/bin",),
    variables=("(TRITON|PTXAS|DISABLE|LLVM)_.*",),
    steering=(
        "PTXAS_OPTIONS",
        "DISABLE_(PTXAS_OPT|LLVM_OPT|MMA_V3|MMA_V5)",
        "TRITON_(DEBUG|F32_DEFAULT|INSTRUMENTATION_MODE|KERNEL_OVERRIDE)",
        "TRITON_(LIBDEVICE_PATH|MOCK_PTX_VERSION|OVERRIDE_ARCH)",
    ),
    program_variables=("TRITON_PTXAS(_BLACKWELL)?_PATH",),
    worker_variables={"TRITON_CACHE_DIR": "{cache}/triton"},
    imposed_options=_imposed_options,
    switches={
        "fma_contraction": "enable_fp_fusion",
        "opt_level": "ptx_options",
        "max_registers": "maxnreg",
        "line_info": "disable_line_info",
        "block": "num_warps, with its tile",
        "num_warps": "num_warps",
        "num_stages": "num_stages",
    },
    options=(
        Option("num_warps", UNSET, "warps that share one tile", (1, 2, 4, 8, 16, 32)),
        Option("num_stages", UNSET, "depth of a loop's pipeline", range(1, 17)),
    ),
    remedies=REMEDIES,
    symptom_hints={
        "small-grid": "Triton: a smaller BLOCK",
        "bank-conflict": "Triton: another tile",
        "low-occupancy": "Triton: num_warps",
        "memory-latency": "Triton: BLOCK, num_stages",
    },
    recognise=_recognise,
)
