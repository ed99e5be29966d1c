"""Control codes: the part of an instruction's encoding that tells the scheduler when to issue it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

SCOREBOARDS, _NO_BARRIER = 6, 7
_STALL = 0xF
# A control code as Triton prints it before an instruction.
CODE = r"((?:--|[0-9a-f]{2}):[-0-7]:[-0-7]:[-Y]:[0-9a-f]{1,2})"


@dataclass(frozen=True)
class Control:
    # Cycles before this warp's next instruction may issue.
    stall: int
    yields: bool
    # Scoreboards that it holds until its result is written, and until its sources are read.
    write_barrier: int | None
    read_barrier: int | None
    # Scoreboards that must be free before it issues.
    waits: tuple[int, ...]

    @property
    def sets_scoreboard(self) -> bool:
        return self.write_barrier is not None or self.read_barrier is not None

    def __str__(self) -> str:
        """wait mask:read barrier:write barrier:yield:stall, as Triton prints them."""
        mask = sum(1 << barrier for barrier in self.waits)
        read, write = (
            "-" if barrier is None else barrier for barrier in (self.read_barrier, self.write_barrier)
        )
        return (
            f"{f'{mask:02d}' if mask else '--'}:{read}:{write}:{'Y' if self.yields else '-'}:{self.stall:x}"
        )


@lru_cache(maxsize=1 << 14)
def from_encoding(digits: str) -> int:
    """The control bits, given the first six hex digits of the second word. They start at its bit 41."""
    return int(digits[:6], 16) >> 1 & 0x1FFFF


@lru_cache(maxsize=1 << 12)
def as_written(bits: int) -> str:
    return str(decode_control(bits))


@lru_cache(maxsize=1 << 12)
def from_written(code: str) -> int:
    """The control bits of `--:-:-:-:1`."""
    wait, read, write, yields, stall = code.split(":")
    mask = 0 if wait == "--" else int(wait, 10 if wait.isdigit() else 16)
    read_barrier, write_barrier = (_NO_BARRIER if each == "-" else int(each) for each in (read, write))
    return (
        int(stall, 16) & 15
        | (yields == "-") << 4
        | write_barrier << 5
        | read_barrier << 8
        | (mask & 63) << 11
    )


def stall_count(bits: int) -> int:
    return bits & _STALL


def total_stall(controls: Sequence[int | None]) -> int | None:
    """The sum of these instructions' stall counts, or None if one has no control code."""
    stalls = [bits & _STALL for bits in controls if bits is not None]
    return sum(stalls) if len(stalls) == len(controls) else None


def with_stall_of_at_most(bits: int, cycles: int) -> int:
    return bits & ~_STALL | min(stall_count(bits), cycles)


def overlapping(bits: int) -> int:
    """The control bits of an instruction that the next one does not depend on."""
    return with_stall_of_at_most(bits, 1) | 1 << 4


@lru_cache(maxsize=1 << 12)
def decode_control(bits: int) -> Control:
    write, read = bits >> 5 & 7, bits >> 8 & 7
    return Control(
        stall=stall_count(bits),
        yields=not bits >> 4 & 1,
        write_barrier=None if write == _NO_BARRIER else write,
        read_barrier=None if read == _NO_BARRIER else read,
        waits=tuple(barrier for barrier in range(SCOREBOARDS) if bits >> 11 + barrier & 1),
    )
