"""Call a user's callable on a stand-in GPU, and make sure that its launches were followed."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xbackend.errors import UsageError, UserCodeError, XbackendError
from xbackend.frontends.failures import user_error
from xbackend.frontends.stand_in import Launched, StandInGpu, first_fault, standing_in
from xbackend.model.frontend import frontend_of_type

_NOTHING_LAUNCHED = (
    "launched no kernel that can be followed: those of the frontends, torch.compile and your own CUDA "
    "libraries can, while torch's own operators run on the CPU as they are. For a torch function, "
    "use xbackend.fusion or xbackend.compare"
)
_SEEN_BY_COMPILED_CODE = (
    "Compiled host code sees that the tensors are on the CPU, and gets no GPU from torch. "
    "For an extension's kernel, simulate its file"
)
_INTERPRETERS = ("TRITON_INTERPRET", "NUMBA_ENABLE_CUDASIM")


def is_bare_kernel(value: Any) -> bool:
    """Whether it is a frontend's kernel, which needs `[grid]` to be launched."""
    return frontend_of_type(type(value)) is not None and hasattr(value, "__getitem__")


def title_of(function: Any) -> str:
    """The callable's name, or "" if it has none."""
    if isinstance(function, functools.partial):
        return title_of(function.func)
    name = getattr(function, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else ""


def follow(
    gpu: StandInGpu, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """What the callable returns. Raises unless it launched a kernel, and every launch was followed."""
    if is_bare_kernel(function):
        raise UsageError("a kernel needs its grid: pass kernel[grid], or a function that launches it")
    if not callable(function):
        raise UsageError(
            f"a {type(function).__name__} cannot be called; pass a function that launches kernels"
        )
    try:
        with standing_in(gpu):
            result = function(*args, **keywords)
    except XbackendError:
        raise
    except (Exception, SystemExit) as error:
        raise gpu.refusal or _blamed(error, gpu) from error
    if gpu.refusal:
        raise gpu.refusal
    if not gpu.launched:
        interpreters = [name for name in _INTERPRETERS if os.environ.get(name, "0") not in ("", "0")]
        why = f"launched no compiled kernel; unset {interpreters[0]}" if interpreters else _NOTHING_LAUNCHED
        raise UsageError(f"{title_of(function) or 'the callable'} {'; '.join((why, *gpu.notes))}")
    return result


def _blamed(error: BaseException, gpu: StandInGpu) -> UserCodeError:
    """The user's error, with what may have led to it."""
    if fault := first_fault(gpu.simulated):
        return UserCodeError(f"{user_error(error)}\nBefore that, {fault}")
    if any(each.sampled for each in gpu.simulated):
        return UserCodeError(f"{user_error(error)}\nA sampled launch had left its results incomplete")
    if re.search("CUDA|NVIDIA driver|is_cuda", str(error)):
        return UserCodeError(f"{user_error(error)}\n{_SEEN_BY_COMPILED_CODE}")
    return user_error(error)


def distinct_launches(gpu: StandInGpu) -> list[list[Launched]]:
    """The launches of each distinct build, the largest first."""
    by_code: dict[tuple[str, bytes], list[Launched]] = {}
    for each in gpu.launched:
        by_code.setdefault((each.kernel, each.cubin), []).append(each)
    return [sorted(launches, key=lambda each: -each.threads) for launches in by_code.values()]
