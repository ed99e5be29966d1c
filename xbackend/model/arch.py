"""GPU architectures, named as in `sm_90`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from xbackend.errors import UsageError, unknown_choice

# The same on every architecture: a block's threads, a thread's registers, and a multiprocessor's.
MOST_THREADS, MOST_REGISTERS, ALL_REGISTERS = 1024, 255, 65536
SCHEDULERS, SECTOR_BYTES, POINTER_BYTES = 4, 32, 8
# What the address of any allocation by torch is a multiple of.
ALLOCATION_ALIGNMENT = 512


@dataclass(frozen=True)
class Multiprocessor:
    """What one multiprocessor holds, from the CUDA programming guide's table of compute capabilities."""

    threads: int
    blocks: int
    shared_bytes: int
    # Named barriers for all its blocks, where they can run out.
    barriers: int | None = None
    registers: int = ALL_REGISTERS
    # The driver keeps this much of the shared memory for each block.
    reserved_shared_bytes: int = 1024
    # A block is given shared memory in units of this.
    shared_unit_bytes: int = 128
    # Shared memory takes at least this much of L1.
    least_shared_bytes: int = 0


@dataclass(frozen=True)
class Gpu:
    """A product. The constants of its time model are in the card of the same name."""

    name: str
    arch: str
    multiprocessors: int
    l2_bytes: int
    # What else the driver and people call this very part.
    other_names: tuple[str, ...] = ()


# The first of an architecture stands for it, as where a compiler asks about the device.
GPUS = (
    Gpu("T4", "sm_75", 40, 4 << 20),
    Gpu("A100", "sm_80", 108, 40 << 20, ("A100-SXM4-80GB", "A100 80GB", "A100 SXM", "A100 SXM4")),
    Gpu("RTX 3090", "sm_86", 82, 6 << 20),
    Gpu("AGX Orin", "sm_87", 16, 4 << 20, ("Orin", "Jetson AGX Orin")),
    Gpu("RTX 4090", "sm_89", 128, 72 << 20),
    Gpu("L4", "sm_89", 58, 48 << 20),
    Gpu("H100", "sm_90", 132, 50 << 20, ("H100 80GB HBM3", "H100 SXM", "H100 SXM5", "H100-SXM5-80GB")),
    Gpu("H200", "sm_90", 132, 60 << 20, ("H200 SXM",)),
    Gpu("B200", "sm_100", 148, 126 << 20),
    Gpu("B300", "sm_103", 148, 126 << 20, ("B300 SXM6", "B300 SXM6 AC")),
    Gpu("AGX Thor", "sm_110", 20, 32 << 20, ("Thor", "Jetson Thor", "Jetson AGX Thor")),
    Gpu("RTX 5090", "sm_120", 170, 96 << 20),
    Gpu("GB10", "sm_121", 48, 24 << 20, ("DGX Spark",)),
)


@dataclass(frozen=True)
class Architecture:
    multiprocessor: Multiprocessor
    # The name and sizes of the GPU that stands for it.
    gpu: str
    multiprocessors: int
    l2_bytes: int


_MULTIPROCESSORS = {
    "sm_75": Multiprocessor(
        1024, 16, 64 << 10, reserved_shared_bytes=0, shared_unit_bytes=256, least_shared_bytes=32 << 10
    ),
    "sm_80": Multiprocessor(2048, 32, 164 << 10),
    "sm_86": Multiprocessor(1536, 16, 100 << 10),
    "sm_87": Multiprocessor(1536, 16, 164 << 10),
    "sm_89": Multiprocessor(1536, 24, 100 << 10),
    "sm_90": Multiprocessor(2048, 32, 228 << 10, 64),
    "sm_100": Multiprocessor(2048, 32, 228 << 10, 64),
    "sm_103": Multiprocessor(2048, 32, 228 << 10, 64),
    "sm_110": Multiprocessor(1536, 24, 228 << 10, 24),
    "sm_120": Multiprocessor(1536, 24, 100 << 10, 24),
    "sm_121": Multiprocessor(1536, 24, 100 << 10, 24),
}
ARCHITECTURES = {
    arch: next(Architecture(unit, g.name, g.multiprocessors, g.l2_bytes) for g in GPUS if g.arch == arch)
    for arch, unit in _MULTIPROCESSORS.items()
}
TARGETS = tuple(ARCHITECTURES)
DEFAULT_TARGET = "sm_90"
# Those that `decide` tries unless it is given others.
USUAL_TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")
# The first with bfloat16 and TF32 arithmetic, cp.async, mbarriers and a warp's own reductions.
AMPERE = 80
# The first architecture with each suffix: `a` adds the features of one GPU, and `f` those of its family.
_FIRST_WITH_SUFFIX = {"a": 90, "f": 100}


def arch_named(given: object) -> str:
    """`sm_90` for SM_90, sm90, compute_90, 9.0 or H100, and `sm_90a` for 9.0a. Other text stays as it is."""
    text = str(given).strip().lower()
    if found := re.fullmatch(r"(?:(?:sm|compute|cc)[_ -]?)?(\d{1,2})\.?(\d)([af]?)(?:\+ptx)?", text):
        return f"sm_{found[1]}{found[2]}{found[3]}"
    return gpu.arch if (gpu := gpu_named(text)) else str(given)


def gpu_named(given: str) -> Gpu | None:
    key = gpu_key(given)
    return next((gpu for gpu in GPUS if key in map(gpu_key, (gpu.name, *gpu.other_names))), None)


def gpu_key(name: str) -> str:
    """What all spellings of a GPU's name share: `4090` for rtx4090 and NVIDIA GeForce RTX 4090."""
    return re.sub(r"nvidia|geforce|tesla|rtx|[\W_]", "", name.lower())


def target_named(given: object) -> str:
    """As `arch_named`, but sm_100a and sm_100f are sm_100: frontends compile for all of a GPU's features."""
    arch = arch_named(given)
    return arch[:-1] if _has_real_suffix(arch) else arch


def _has_real_suffix(arch: str) -> bool:
    return arch[-1:] in _FIRST_WITH_SUFFIX and arch_number(arch) >= _FIRST_WITH_SUFFIX[arch[-1]]


def family_named(given: object) -> str | None:
    """`sm_100f` for 10.0f. None if it names no target's family."""
    arch = arch_named(given)
    return arch if arch.endswith("f") and target_named(arch) in TARGETS else None


def runs_on(target: str, arch: str) -> bool:
    """Whether code that was written for the target suits this architecture. sm_90 suits all later ones."""
    first, number = arch_number(target), arch_number(arch)
    if target.endswith("a"):
        return number == first
    return number >= first and (not target.endswith("f") or number // 10 == first // 10)


def lacking(arch: str) -> str:
    """A clause that names an architecture which is no target as the cause."""
    return f"xbackend has no target {arch} (it has {', '.join(TARGETS)})"


def unknown_target(kind: str, given: object, cards: Iterable[str] = ()) -> UsageError:
    """The error for a name that is neither a target's nor a card's."""
    arch = arch_named(given)
    if not arch_number(arch):
        return unknown_choice(kind, given, [*(cards or (gpu.name for gpu in GPUS)), *TARGETS])
    if arch[-1] in _FIRST_WITH_SUFFIX and arch[:-1] in TARGETS:
        first = _FIRST_WITH_SUFFIX[arch[-1]]
        return UsageError(f"there is no {arch}: the suffix begins with sm_{first}; write {arch[:-1]}")
    return UsageError(f"{lacking(target_named(arch))}; choose one of those")


def with_all_features(arch: str) -> str:
    """The target that Triton and Numba pick for this architecture, as sm_90a for sm_90."""
    return f"{arch}a" if arch_number(arch) >= _FIRST_WITH_SUFFIX["a"] and arch[-1].isdigit() else arch


@lru_cache(maxsize=256)
def arch_number(arch: str | None) -> int:
    """90 for `sm_90` and `sm_90a`; 0 for None, or a name of another form."""
    found = re.fullmatch(r"sm_(\d{2,3})[af]?", arch or "")
    return int(found[1]) if found else 0
