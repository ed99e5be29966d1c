"""Numba's kernels, unchanged. Their 128-bit loads need no intrinsic here."""

from collections.abc import Callable
from dataclasses import replace

from xbackend.suite import Launch, Named

from ..numba import histogram as in_numba
from ._elements import load_vector
from ._ported import ported


def _port(variant: Callable[[Named, Named], Launch]) -> Callable[[Named, Named], Launch]:
    def declare(p: Named, t: Named) -> Launch:
        launch = variant(p, t)
        return replace(launch, kernel=ported(launch.kernel, load_vector=load_vector))

    return declare


naive, privatized, per_warp, tuned = map(
    _port, (in_numba.naive, in_numba.privatized, in_numba.per_warp, in_numba.tuned)
)
