"""Check xbackend's operand roles and control flow against nvdisasm's own."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xbackend.analysis.flow.cfg import control_flow
from xbackend.isa.instruction import Function, Operation, Transfer
from xbackend.isa.sass.operation import decode
from xbackend.toolchain.tools import find_tool, run_tool

_BANKS = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
_LAST_UNIFORM = 62
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/\s*([^;]+);")
_MARK = re.compile(r"[\^vx]")
_NODE = re.compile(r'^"([^"\n]+)"\n\[label="(.*)"\]$', re.MULTILINE)
_EDGE = re.compile(r'^"([^"\n]+)":\w+:\w -> "([^"\n]+)":', re.MULTILINE)
_OFFSET = re.compile(r"(?:\\l|>)([0-9a-f]{4,}):")


@dataclass
class Agreement:
    checked: int = 0
    # By kind of disagreement, each with one example.
    faults: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def fault(self, kind: str, example: str) -> None:
        self.faults[kind] += 1
        self.examples.setdefault(kind, example)

    @property
    def share(self) -> float:
        return 1 - self.faults.total() / self.checked


def _life_ranges(cubin: Path) -> Iterator[tuple[Operation, set[str], set[str]]]:
    """Each instruction, with the registers that nvdisasm marks as written and as read."""
    header: list[str] = []
    columns: dict[int, str] = {}
    for line in run_tool(find_tool("nvdisasm"), "-c", "-plr", "-lrm", "narrow", cubin).splitlines():
        code, _, table = line.rpartition("// ")
        if not code.strip() and table.startswith("|") and not _MARK.search(table) and ":" not in table:
            header = [table] if "GPR" in table or "PRED" in table else [*header, table]
            columns = _columns(header) if "#" in table else columns
        elif (found := _INSTRUCTION.match(code)) and (op := decode(found[1])):
            marks = [
                (columns[mark.start()], mark[0]) for mark in _MARK.finditer(table) if mark.start() in columns
            ]
            yield op, {r for r, mark in marks if mark != "v"}, {r for r, mark in marks if mark != "^"}


def _columns(header: list[str]) -> dict[int, str]:
    """Register numbers are written downwards, one digit in each row."""
    columns = {}
    for section in re.finditer(r"[^|]+", header[0]):
        for column in range(*section.span()):
            if (digits := "".join(row[column] for row in header[1:]).strip()).isdigit():
                columns[column] = f"{_BANKS[section[0].strip()]}{int(digits)}"
    return columns


def check_roles(cubin: Path, agreement: Agreement) -> None:
    for op, written, read in _life_ranges(cubin):
        # For these, nvdisasm marks what the calling convention may touch.
        if op.transfer in (Transfer.CALL, Transfer.RETURN) or op.never_runs:
            continue
        agreement.checked += 1
        defs, uses = set(op.defs), {*op.uses, *filter(None, [op.guard])}
        if op.space is not None and "E" in op.modifiers and "desc[" not in op.text:
            # Before sm_90, a global access reads a descriptor that the listing does not print.
            read -= {register for register in read - uses if register.startswith("UR")}
        # nvdisasm's table ends at UR62, and does not mark the predicates behind PR.
        hidden = {r for r in defs | uses if r.startswith("UR") and int(r[2:]) > _LAST_UNIFORM}
        if {"PR", "UPR"} & set(op.operands):
            hidden |= {r for r in defs | uses if "P" in r and r != op.guard}
        defs, uses = defs - hidden, uses - hidden
        if op.guard:
            read, uses = read | defs, uses | defs
        if (defs, uses) != (written, read):
            difference = f"writes {sorted(defs ^ written)[:4]}, reads {sorted(uses ^ read)[:4]}"
            agreement.fault(op.mnemonic, f"{op.text[:120]}: {difference}")


def check_control_flow(cubin: Path, functions: list[Function], agreement: Agreement) -> None:
    """Compares where control can go from each instruction that ends one of nvdisasm's blocks."""
    graph = run_tool(find_tool("nvdisasm"), "-bbcfg", "-poff", cubin)
    by_name = {function.name: function for function in functions}
    function = None
    for cluster in graph.split('subgraph "cluster_')[1:]:
        name = cluster.partition('"')[0]
        # A subroutine is a cluster of its own, inside its caller's section.
        function = next((f for f in functions if name in f.labels), by_name.get(name))
        if function is not None:
            _check_cluster(cluster, function, agreement)


def _check_cluster(cluster: str, function: Function, agreement: Agreement) -> None:
    nodes = {name: [int(at, 16) for at in _OFFSET.findall(label)] for name, label in _NODE.findall(cluster)}
    theirs = {pair for offsets in nodes.values() for pair in zip(offsets, offsets[1:], strict=False)}  # noqa: RUF007
    theirs |= {
        (nodes[a][-1], nodes[b][0]) for a, b in _EDGE.findall(cluster) if nodes.get(a) and nodes.get(b)
    }
    covered = {offset for offsets in nodes.values() for offset in offsets}
    flow, instructions = control_flow(function), function.instructions
    following: dict[int, set[int]] = {}
    for source, target in theirs:
        following.setdefault(source, set()).add(target)
    for block, successors in zip(flow.blocks, flow.successors, strict=True):
        for position in block:
            address = instructions[position].address
            ours = (
                {flow.blocks[each].start for each in successors} if position == block[-1] else {position + 1}
            )
            targets = {instructions[each].address for each in ours}
            if address in covered and (position == block[-1] or targets != following.get(address)):
                agreement.checked += 1
                if targets != following.get(address, set()):
                    op = instructions[position].op
                    found = (
                        f"to {sorted(map(hex, targets))}, not {sorted(map(hex, following.get(address, ())))}"
                    )
                    agreement.fault(op.mnemonic, f"{address:#x} {op.text[:80]}: {found}")
