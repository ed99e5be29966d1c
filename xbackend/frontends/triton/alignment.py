"""Which arguments cost a kernel its vector accesses, found by compiling it as if they were aligned."""

import copy
import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import triton

from xbackend.isa.cubin import functions_in
from xbackend.isa.instruction import Family, Space
from xbackend.isa.ptx.inline_lines import without_inner_marks
from xbackend.isa.ptx.parse import parse_ptx
from xbackend.model.code.alignment import LostVectors, UnalignedArgument, WiderAccess

_DIVISIBLE = ["tt.divisibility", 16]
_WIDEST_BITS = 128
_ASKED_WARPS = re.compile(r'"ttg\.num-warps" = (\d+)')
# Telling the arguments apart takes a compile for each value. With more, all are named.
_MOST_VALUES = 4
_TRITONS_OWN_LIBRARIES = {"libdevice", "gsan"}

# Arguments by their index in the kernel's signature.
Unaligned = Mapping[int, UnalignedArgument]
# A source line, and whether the access is a store.
_Site = tuple[int, bool]


def unaligned_arguments(compiled: Any, values: Iterable[Any]) -> Unaligned:
    """The pointers and integers that the compiler did not know to be multiples of 16."""
    source, found = compiled.src, {}
    attributes = getattr(source, "attrs", None)
    for index, ((name, kind), value) in enumerate(zip(source.signature.items(), values, strict=False)):
        if attributes is None or _DIVISIBLE in attributes.get((index,), ()) or not isinstance(kind, str):
            continue
        if kind.startswith("*"):
            found[index] = UnalignedArgument(name, None)
        elif kind in ("i32", "i64", "u32", "u64") and isinstance(value, numbers.Integral):
            found[index] = UnalignedArgument(name, int(value))
    return found


def lost_vectors(compiled: Any, unaligned: Unaligned) -> LostVectors | None:
    narrow = Counter(_accesses(compiled)) if unaligned else Counter()
    # A thread with one element at each access has nothing to join.
    if not any(number > 1 and bits < _WIDEST_BITS for (_, bits), number in narrow.items()):
        return None
    before, (best, registers) = _widths(narrow), _compiled_with(compiled, unaligned)
    if not (wider := {site: bits for site, bits in best.items() if bits > before.get(site, bits)}):
        return None
    # A size and the stride that equals it are padded together.
    by_value = defaultdict(set)
    for index, each in unaligned.items():
        by_value[each.name if each.value is None else each.value].add(index)
    needed = set(unaligned)
    for indices in by_value.values() if len(by_value) <= _MOST_VALUES else ():
        if (others := needed - indices) and _compiled_with(compiled, others)[0] == best:
            needed = others
    return LostVectors(
        tuple(unaligned[index] for index in sorted(needed)),
        tuple(WiderAccess(*site, bits) for site, bits in sorted(wider.items())),
        registers,
    )


def _accesses(compiled: Any) -> Iterator[tuple[_Site, int]]:
    for function in parse_ptx(without_inner_marks(compiled.asm["ptx"])):
        for each in function.instructions:
            op, line = each.op, int((each.source or ":0").rpartition(":")[2])
            if op.family is Family.ASYNC_COPY and op.mnemonic.startswith(("cp.async.ca", "cp.async.cg")):
                yield (line, False), 8 * int(op.operands[2], 0)
            elif op.family in (Family.LOAD, Family.STORE) and op.space is Space.GLOBAL:
                yield (line, op.family is Family.STORE), op.bits


def _widths(accesses: Iterable[tuple[_Site, int]]) -> dict[_Site, int]:
    """The widest access at each site."""
    return dict(sorted(accesses))


def _compiled_with(compiled: Any, aligned: Iterable[int]) -> tuple[dict[_Site, int], int]:
    """The widths and the registers that it has with these arguments aligned."""
    source = copy.copy(compiled.src)
    source.attrs = {**source.attrs, **{(index,): [_DIVISIBLE] for index in sorted(aligned)}}
    try:
        again = triton.compile(source, compiled.metadata.target, options_of(compiled))
    # The kernel that the user has compiles. One that was only supposed must not cost its analysis.
    except Exception:
        return {}, 0
    own = next(each for each in functions_in(again.asm["cubin"]) if each.name == again.metadata.name)
    return _widths(_accesses(again)), own.resources.registers or 0


def options_of(compiled: Any) -> dict[str, Any]:
    """The options with which it can be compiled again."""
    options = {name: _frozen(each) for name, each in compiled.metadata._asdict().items()}
    # Warp specialisation adds its own warps to the metadata's.
    if asked := _ASKED_WARPS.search(compiled.asm["ttgir"]):
        options["num_warps"] = int(asked[1])
    # Triton's cache is keyed on a library's content, and keeps the path of whichever install compiled first.
    options["extern_libs"] = tuple(
        (name, path)
        for name, path in options["extern_libs"]
        if name not in _TRITONS_OWN_LIBRARIES or Path(path).is_file()
    )
    return options


def _frozen(value: Any) -> Any:
    """An option as it was before JSON made lists of its tuples."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
