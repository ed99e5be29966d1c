"""How many lanes of a shared access want different words of one bank."""

from collections import Counter
from functools import lru_cache

from xbackend.analysis.memory import MemoryUse

_BANKS, _BANK_BYTES, _WIDEST_BYTES = 32, 4, 16

Offsets = tuple[int | None, ...]


def conflict_degree(use: MemoryUse) -> int:
    offsets = use.offsets[: _addressing_lanes(use)]
    if _is_matrix(use) or any(offset is not None for offset in offsets[16:]):
        return _degree(offsets, _lane_bytes(use))
    # A two-dimensional block may be narrower still, so only a conflict that four lanes would have counts.
    degree = _degree(offsets[:8], _lane_bytes(use))
    return degree if degree >= 4 else 1


def _is_matrix(use: MemoryUse) -> bool:
    return use.op.opcode in ("LDSM", "STSM", "ldmatrix", "stmatrix")


def _lane_bytes(use: MemoryUse) -> int:
    # Each addressing lane of a matrix access names a row of 16 bytes.
    return _WIDEST_BYTES if _is_matrix(use) else use.op.bits // 8


def _addressing_lanes(use: MemoryUse) -> int:
    return 8 * (use.op.bits // 32) if _is_matrix(use) else len(use.offsets)


@lru_cache(maxsize=1 << 10)
def _degree(offsets: Offsets, size: int) -> int:
    """Wide accesses are served in phases of 128 bytes, and only lanes of one phase can conflict."""
    words = max(1, min(size, _WIDEST_BYTES) // _BANK_BYTES)
    degree = 1
    for first in range(0, len(offsets), _BANKS // words):
        phase = offsets[first : first + _BANKS // words]
        wanted = {
            offset // _BANK_BYTES + word for offset in phase if offset is not None for word in range(words)
        }
        banks = Counter(word % _BANKS for word in wanted)
        # One stray collision, as at the end of a padded row, is not worth a warning.
        if wanted and len(wanted) >= 2 * len(banks):
            degree = max(degree, *banks.values())
    return degree
