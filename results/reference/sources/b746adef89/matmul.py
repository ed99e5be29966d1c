import torch

from xbackend.suite import Launch, Named

_REDUCTION = "allow_fp16_reduced_precision_reduction"
_FULL_PRECISION = {"fp32_precision": "ieee", _REDUCTION: False, "allow_fp16_accumulation": False}


def _matmul(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    settings = torch.backends.cuda.matmul
    previous = {name: getattr(settings, name) for name in _FULL_PRECISION}
    # This switch is a pair, and assigning a single value would reset its second half.
    previous[_REDUCTION] = previous[_REDUCTION], getattr(settings, f"{_REDUCTION}_split_k")
    try:
        for name, value in _FULL_PRECISION.items():
            setattr(settings, name, value)
        torch.matmul(a, b, out=c)
    finally:
        for name, value in previous.items():
            setattr(settings, name, value)


def cublas(p: Named, t: Named) -> Launch:
    return Launch(_matmul, (t.a, t.b, t.c))
