"""What a cubin's ELF tables say about its functions."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from xbackend.errors import UsageError
from xbackend.isa.instruction import KernelParameter
from xbackend.isa.resources import Resources, without_reserved

_TEXT_PREFIX = ".text."
_SYMBOL_BYTES, _FUNCTION_SYMBOL = 24, 2
# Attributes in .nv.info. Those of the sized format hold a symbol's index and a value.
_SIZED_FORMAT, _REGISTER_COUNT, _FRAME_SIZE = 4, 0x2F, 0x11
_PARAMETER_BANK = 0x0A
# A parameter's attribute, and the bit at which its size starts. Kernels with over 4 KiB have the second.
_SIZE_BITS = {0x17: 18, 0x45: 0}
_TYPE_OFFSET, _RELOCATABLE = 0x10, 1


@dataclass(frozen=True)
class CubinFunction:
    name: str
    symbol_index: int
    code: bytes
    resources: Resources
    parameters: tuple[KernelParameter, ...] | None = None


def arch_of(cubin: bytes) -> str | None:
    """The cubin's architecture, without the "a" of sm_90a.

    From ELF ABI version 8 on, it lies a byte later.
    """
    return f"sm_{cubin[0x31] if cubin[8] >= 8 else cubin[0x30]}" if len(cubin) > 0x31 else None


def functions_in(cubin: bytes) -> list[CubinFunction]:
    try:
        return _functions(cubin)
    except (struct.error, LookupError, ValueError, OverflowError) as error:
        raise UsageError("the cubin is damaged or cut short; build or copy it again") from error


def _text_at(cubin: bytes, offset: int) -> str:
    return cubin[offset : cubin.index(0, offset)].decode(errors="replace")


def _sections(cubin: bytes) -> dict[str, tuple[int, int]]:
    """Each ELF section's offset and size, by name."""
    (table_offset,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", cubin, table_offset + i * entry_size) for i in range(count)]
    return {_text_at(cubin, headers[names_index][1] + name): (offset, size) for name, offset, size in headers}


def _functions(cubin: bytes) -> list[CubinFunction]:
    sections = _sections(cubin)

    def content(section: str) -> bytes:
        offset, size = sections.get(section, (0, 0))
        return cubin[offset : offset + size]

    attributes = _attributes(content(".nv.info"))
    functions = []
    for index, (name_offset, kind) in enumerate(
        struct.iter_unpack(f"<IB{_SYMBOL_BYTES - 5}x", content(".symtab"))
    ):
        name = _text_at(cubin, sections[".strtab"][0] + name_offset) if kind & 15 == _FUNCTION_SYMBOL else ""
        if _TEXT_PREFIX + name in sections:
            shared = sections.get(f".nv.shared.{name}", (0, 0))[1]
            is_linked = cubin[_TYPE_OFFSET] != _RELOCATABLE
            resources = Resources(
                registers=attributes.get((_REGISTER_COUNT, index)),
                shared_bytes=without_reserved(shared, arch_of(cubin)) if is_linked else shared,
                stack_bytes=attributes.get((_FRAME_SIZE, index)),
            )
            parameters = _parameters(content(f".nv.info.{name}"))
            functions.append(CubinFunction(name, index, content(_TEXT_PREFIX + name), resources, parameters))
    return functions


def _entries(info: bytes) -> Iterator[tuple[int, bytes]]:
    """The attributes of the sized format, with their contents."""
    offset = 0
    while offset + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, offset)
        if form == _SIZED_FORMAT:
            yield attribute, info[offset + 4 : offset + 4 + size]
        offset += 4 + (size if form == _SIZED_FORMAT else 0)


def _attributes(info: bytes) -> dict[tuple[int, int], int]:
    pairs = (
        (attribute, struct.unpack("<II", content))
        for attribute, content in _entries(info)
        if len(content) == 8
    )
    return {(attribute, symbol): value for attribute, (symbol, value) in pairs}


def _parameters(info: bytes) -> tuple[KernelParameter, ...] | None:
    entries = list(_entries(info))
    bases = [struct.unpack("<4xH2x", content)[0] for kind, content in entries if kind == _PARAMETER_BANK]
    found = {}
    for kind, content in entries:
        if kind in _SIZE_BITS and bases:
            ordinal, offset, flags = struct.unpack("<4xHHI", content)
            found[ordinal] = KernelParameter(flags >> _SIZE_BITS[kind] & 0xFFFF, bases[0] + offset)
    return tuple(found[ordinal] for ordinal in sorted(found)) or None


def code_sections(cubin: bytes) -> dict[str, bytes]:
    """Each function's machine code, by its mangled name."""
    return {function.name: function.code for function in functions_in(cubin)}


def code_digests(cubin: bytes) -> dict[str, str]:
    """Hash instruction words alone: whole cubins vary with paths, file times and symbol counters."""
    return {name: hashlib.sha256(code).hexdigest() for name, code in code_sections(cubin).items()}


def code_sha256(cubin: bytes, kernel: str) -> str:
    return code_digests(cubin)[kernel]


def line_table(cubin: bytes) -> bytes:
    """The section that maps instructions to files and lines."""
    offset, size = _sections(cubin).get(".debug_line", (0, 0))
    return cubin[offset : offset + size]


def embedded_ptx(cubin: bytes) -> str | None:
    """The PTX that ptxas keeps in a cubin with line information. It lacks comments and directives."""
    offset, size = _sections(cubin).get(".nv_debug_ptx_txt", (0, 0))
    return cubin[offset : offset + size].replace(b"\0", b"\n").decode(errors="replace") or None
