"""What to do about each hazard in numba-cuda-mlir. Where it has no new means, Numba's remedy holds."""

from xbackend.frontends.numba.remedies import REMEDIES as IN_NUMBA

REMEDIES = IN_NUMBA | {
    "narrow-access": "use cuda.vector.load and cuda.vector.store with alignment=16, "
    "or give each lane one element",
    "local-array": "index cuda.local.array with constants, in a loop over consteval(range(n)), "
    "or use cuda.shared.array",
    "one-element": "let each thread move {size} bytes, with cuda.vector.load(..., alignment={size})",
    "few-loads": "load {size} trips' values in a loop over consteval(range({size})), "
    "before using or storing any",
}
