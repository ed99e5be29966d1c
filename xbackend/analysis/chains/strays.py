"""A lower bound on the cycles that strays, the instructions beside a loop's chains, add to a trip."""

from collections.abc import Collection, Sequence

from xbackend.analysis.chains.recurrences import Recurrence, Region
from xbackend.isa.instruction import Instruction
from xbackend.isa.sass.control import stall_count
from xbackend.isa.sass.costs import least_latency

# From one link to the next on the same chain, for FP32 and integer arithmetic.
_LINK_CYCLES = 4
# A warp stands still for a barrier or a fence, at least for as long as a shared load takes.
_HALT_CYCLES = 22
_HALTS = frozenset(("BAR", "MEMBAR", "NANOSLEEP", "UCGABAR_WAIT"))


def link_cycles(chains: Sequence[Recurrence]) -> int:
    """The cycles of a trip for the links alone: one issues a cycle, and each waits for the one before."""
    lengths = [len(chain.links) for chain in chains]
    return max(sum(lengths), _LINK_CYCLES * max(lengths))


def stray_cycles(region: Region, strays: Collection[int]) -> int:
    """The cycles that strays add: their issue, and the latency left when a result is first needed."""
    graph = region.graph
    slow = {member for member in strays if least_latency(graph.ops[member])}
    ready: dict[int, int] = {}
    now = waited = 0
    # In a loop, measure the second trip, which also waits for what the first left in flight.
    for _ in range((2 if region.nesting else 1) if slow else 0):
        waited = 0
        for member in region.members:
            wait = max(0, max((ready.get(source, 0) for source in graph.sources[member]), default=0) - now)
            now, waited = now + wait, waited + wait
            if member in slow:
                ready[member] = now + least_latency(graph.ops[member])
            now += _issue_cycles(graph.instruction(member))
    ops = [each.op for each in graph.instructions(strays)]
    halts = sum(op.opcode in _HALTS and not op.never_runs for op in ops)
    return len(ops) + waited + _HALT_CYCLES * halts


def _issue_cycles(instruction: Instruction) -> int:
    control = instruction.control
    return 1 if control is None else max(1, stall_count(control))
