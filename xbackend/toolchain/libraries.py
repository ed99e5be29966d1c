"""Where CUDA's shared libraries are."""

from pathlib import Path

from xbackend.errors import ToolError


def cuda_library(name: str) -> Path:
    """The file of a library such as "cudart", which this also loads. A copy that torch has loaded wins."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return Path(load_nvidia_dynamic_lib(name).abs_path).resolve()
    except (ImportError, RuntimeError) as error:
        raise ToolError(
            f"lib{name} was not found; run `pip install -U cuda-pathfinder 'cuda-toolkit[{name}]'`"
        ) from error
