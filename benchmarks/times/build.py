"""Draws the launches of a seed, compiles them, and writes them to a folder."""

import importlib
from collections.abc import Collection, Iterator
from itertools import islice, product
from pathlib import Path
from random import Random

from benchmarks.counts.build import write_plan
from benchmarks.counts.cases import PLAN, Plan
from benchmarks.counts.kernels.in_cuda import with_cubins
from benchmarks.times.families import Family, families_in
from benchmarks.times.plan import ROLES, Group, Role, Roles, Set
from xbackend.errors import unknown_choice
from xbackend.model import codec
from xbackend.model.arch import ARCHITECTURES, arch_number

_FOLDERS = {Set.MENDING: "mending", Set.HELD_OUT: "held_out"}
_PAIR_FOLDERS = {
    Set.PAIRS: ("mending.faults", "mending.faults.applications"),
    Set.HELD_OUT_PAIRS: ("held_out.faults",),
}
# Each set's folder has these. A module cuda_NAME launches the kernels of NAME.cu.
MODULES = (
    "cuda_memory",
    "cuda_sums",
    "cuda_products",
    "triton_memory",
    "triton_sums",
    "triton_products",
    "triton_attention",
    "numba_memory",
    "numba_sums",
)


def families_of(its_set: Set, module: str) -> list[Family]:
    return families_in(importlib.import_module(f"{__package__}.{_FOLDERS[its_set]}.{module}"))


def groups_of(its_set: Set, module: str, seed: int, arch: str) -> Iterator[Group]:
    """A launch that needs more shared memory than this architecture has is left out."""
    chosen = [each for each in families_of(its_set, module) if each.first_arch <= arch_number(arch)]
    drawn = [(family, launches) for family in chosen for launches in family.draw(seed)]
    every = [launch for _, launches in drawn for launch in launches]
    frontend, subject = module.split("_")
    if frontend == "cuda" and every:
        built = iter(with_cubins(Path(__file__).parent / _FOLDERS[its_set] / f"{subject}.cu", every, arch))
    else:
        built = (launch(arch) for launch in every)
    unit = ARCHITECTURES[arch].multiprocessor
    most = unit.shared_bytes - unit.reserved_shared_bytes
    for family, launches in drawn:
        own = islice(built, len(launches))
        yield Group(
            family.kind,
            its_set,
            [each for each in own if each[0].configuration.dynamic_shared_bytes <= most],
        )


def pairs_of(its_set: Set, seed: int, arch: str) -> Iterator[Group]:
    """Faulty kernels and their fixes, for the rules that cost time. Some of the fixes gain nothing."""
    for folder in _PAIR_FOLDERS[its_set]:
        random = Random(seed)
        for frontend in ("cuda", "triton", "numba"):
            fixes = importlib.import_module(f"{__package__}.{folder}.in_{frontend}").fixes(random, arch)
            yield from (Group(fix.rule, its_set, (fix.faulty, fix.fixed)) for fix in fixes)


def _groups(seed: int, arch: str, sets: Collection[Set]) -> Iterator[Group]:
    for its_set, module in product(_FOLDERS, MODULES):
        if its_set in sets:
            yield from groups_of(its_set, module, seed, arch)
    for its_set in _PAIR_FOLDERS:
        if its_set in sets:
            yield from pairs_of(its_set, seed, arch)


def build(folder: Path, seed: int, arch: str, sets: Collection[Set]) -> Plan:
    if arch not in ARCHITECTURES:
        raise unknown_choice("architecture", arch, ARCHITECTURES)
    if (folder / PLAN).exists():
        raise SystemExit(f"{folder} holds launches already; build in a new folder")
    groups = list(_groups(seed, arch, sets))
    # A measurement that is cut short then still holds whole groups of every kind.
    Random(seed).shuffle(groups)
    plan = write_plan(folder, seed, (built for group in groups for built in group.launches))
    roles = (Role(each.kind, each.set, number) for number, each in enumerate(groups) for _ in each.launches)
    (folder / ROLES).write_text(codec.dumps(Roles(arch, tuple(roles))))
    return plan
