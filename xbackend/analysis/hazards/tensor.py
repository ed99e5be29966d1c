"""Tensor cores that are kept waiting."""

from collections import Counter
from itertools import pairwise

from xbackend.analysis.addresses.memory import ADDRESSED_SPACES
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, finding
from xbackend.isa.instruction import Family, Operation

_BYTE_PRODUCTS = frozenset(("QGMMA", "IGMMA", "QMMA", "IMMA", "UTCQMMA", "UTCIMMA"))
_BYTE_TYPES = frozenset(("e4m3", "e5m2", "s8", "u8"))
_BYTE_MOVES = frozenset(("PRMT", "SHF", "LOP3", "MOV", "IMAD", "LEA", "SEL", "prmt", "bfe", "bfi", "cvt"))
# Fewer bytes than this a thread are scales or flags, not a tile.
_LEAST_BYTES = 8
# Words of ptxas's note, and the cause that they name.
_CAUSES = {"register resources": "registers", "call": "call", "divergent path": "divergence"}


def causes_in(note: str) -> tuple[str, ...]:
    return tuple(cause for words, cause in _CAUSES.items() if words in note)


def serialized_wgmma(code: Code) -> Finding | None:
    """wgmma instructions that ptxas serialized. It does so for a whole function, with a wait after each."""
    products = [p for p in code.positions(Family.TENSOR) if code.ops[p].opcode.endswith("GMMA")]
    waits = [_wait_after(code, position) for position in products]
    if None in waits or _is_unrolled(code, products):
        return None
    instructions, block_of = code.function.instructions, code.flow.block_of
    found = []
    for (first, wait), (second, _) in pairwise(zip(products, filter(None, waits), strict=True)):
        # A source's own wait and next fence have a line each. Those that ptxas inserts share one.
        marks = (each for each in instructions[wait:second] if each.op.opcode == "WARPGROUP")
        is_inserted = len({each.source for each in marks}) == 1
        is_needless = all(
            op.family is not Family.SYNC or op.opcode == "WARPGROUP" for op in code.ops[wait:second]
        )
        if block_of[first] == block_of[second] and is_inserted and is_needless:
            found += [first, wait, second]
    return finding("each wgmma is awaited before the next starts, so none overlap", found)


def _wait_after(code: Code, product: int) -> int | None:
    for position in range(product + 1, code.flow.blocks[code.flow.block_of[product]].stop):
        op = code.ops[position]
        if op.family is Family.TENSOR:
            return None
        if op.opcode == "WARPGROUP" and "DEPBAR" in op.modifiers:
            return position if op.operands[-1:] == ("0x0",) else None
    return None


def _is_unrolled(code: Code, products: list[int]) -> bool:
    """Whether the source has one product a trip, as the remainder of an unrolled loop shows."""
    loops = Counter(code.flow.loop_at(each) for each in products)
    return any(loop and count == 1 for loop, count in loops.items())


def operand_layout(code: Code) -> Finding | None:
    found = transposed_bytes(code)
    message = "an 8-bit matrix operand is not contiguous along K, so it is transposed a byte at a time"
    return finding(message, found)


def transposed_bytes(code: Code) -> list[int]:
    """The shared accesses that transpose an 8-bit matrix operand a byte at a time.

    Tensor cores take 8-bit operands only with K contiguous, and no instruction transposes bytes.
    """
    ops = code.ops
    products = [position for position in code.positions(Family.TENSOR) if _multiplies_bytes(ops[position])]
    if not products:
        return []
    loops = [code.flow.loop_at(position) for position in products]
    repeated = {block for loop in loops if loop for block in loop.blocks}
    single = [
        p for p in code.shared if ops[p].bits == 8 and (not repeated or code.flow.block_of[p] in repeated)
    ]
    feeding = code.definitions.behind(products, _moves_bytes)
    found = [p for p in single if p in feeding or (ops[p].family is Family.STORE and _splits_a_load(code, p))]
    return found if len(found) >= _LEAST_BYTES else []


def _multiplies_bytes(op: Operation) -> bool:
    return op.opcode in _BYTE_PRODUCTS or not _BYTE_TYPES.isdisjoint(op.modifiers)


def _moves_bytes(op: Operation) -> bool:
    is_float = any(modifier.startswith(("f", "bf", "e4", "e5")) for modifier in op.modifiers)
    return op.name in _BYTE_MOVES and not is_float


def _splits_a_load(code: Code, store: int) -> bool:
    """Whether the byte that it stores is an unchanged part of a wider load."""
    op, definitions = code.ops[store], code.definitions
    data = [use for use in op.uses if use.partition("#")[0] in op.operands[-1].strip("{} ").split()]
    origins = (code.ops[each] for each in definitions.slice(definitions.producers(store, data), _moves_bytes))
    return any(
        each.family is Family.LOAD and each.space in ADDRESSED_SPACES and each.bits >= 32 for each in origins
    )
