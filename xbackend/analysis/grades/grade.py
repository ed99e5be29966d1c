"""Grade a kernel's code against an Intent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xbackend.analysis.chains.recurrences import Region
from xbackend.analysis.chains.straight import straight_region
from xbackend.analysis.code import Code
from xbackend.analysis.grades.chain_grades import grade_region, intended_chains, trips_in
from xbackend.isa.instruction import Family, Operation, Space, Transfer
from xbackend.model.code.intent import Chains, Has, Intent, Lacks
from xbackend.model.code.verdict import Evidence, Grade, Verdict, cite, worst
from xbackend.model.words import count

_ARITHMETIC_HELPERS = tuple(
    f"__cuda_{kind}_" for kind in ("sm3x_div", "sm20_div", "sm20_rem", "sm20_rcp", "sm20_sqrt")
)
_ADDRESS_TABLE = "c[0x4]"


def grade(code: Code, intent: Intent) -> Verdict:
    if code.doubts:
        return Verdict(
            Grade.UNKNOWN, str(intent), tuple(Evidence(Grade.UNKNOWN, doubt) for doubt in code.doubts)
        )
    evidence: list[Evidence] = []
    notes: list[str] = []
    mains = main_loops(code.loops, intent.loops)
    spare = [loop for loop in code.loops if not any(loop is main for main in mains)]
    for wanted, main in zip(intent.loops, mains, strict=True):
        if main is None or (wanted.trips and not _wanted_operation_count(main, wanted)):
            evidence.extend(_grade_without_loop(code, wanted, several=len(intent.loops) > 1))
            continue
        found = grade_region(main, wanted, code.is_ptx)
        evidence.extend(found)
        notes.extend(_loop_notes(code, wanted, main, worst(each.grade for each in found), spare))
    evidence.extend(_check_has_or_lacks(code, wish, Grade.LOST) for wish in intent.must)
    evidence.extend(_check_has_or_lacks(code, wish, Grade.TRANSFORMED) for wish in intent.should)
    if code.gaps:
        evidence.append(
            Evidence(
                Grade.UNKNOWN, "the listing skips addresses, so code is missing", cite(code.at(code.gaps))
            )
        )
    evidence.sort(key=lambda each: -each.grade.rank)
    return Verdict(evidence[0].grade, str(intent), tuple(evidence), tuple(notes))


def blame(sass: Verdict, ptx: Verdict) -> Verdict:
    """The SASS verdict with the stage that changed the shape: the frontend if the PTX is as bad, or ptxas."""
    if sass.grade in (Grade.STABLE, Grade.UNKNOWN) or ptx.grade is Grade.UNKNOWN:
        return sass
    # Hops come from register allocation, whatever the PTX was like.
    in_ptx = ptx.grade.rank >= sass.grade.rank and sass.grade is not Grade.LOCALLY_STABLE
    return replace(sass, stage="frontend" if in_ptx else "ptxas")


def _wanted_operation_count(loop: Region, wanted: Chains) -> int:
    return sum(loop.graph.ops[member].name == wanted.operation for member in loop.own - loop.control)


def main_loops(loops: Sequence[Region], wanted_loops: Sequence[Chains]) -> list[Region | None]:
    """The loop to grade for each of `wanted_loops`, or None.

    That is the loop with the most of the wanted operation, unless it fits another entry better.
    """

    def fits(loop: Region, wanted: Chains) -> bool:
        return len(intended_chains(loop, wanted)) == wanted.count

    def merit(loop: Region, wanted: Chains) -> tuple[bool, bool, int, int]:
        rivals = [other for other in wanted_loops if other != wanted and fits(loop, other)]
        is_free = not rivals or fits(loop, wanted)
        exact = bool(rivals) and all(
            len(chain.links) == wanted.depth * trips_in(loop, wanted)
            for chain in intended_chains(loop, wanted)
        )
        contested = any(other.operation == wanted.operation for other in rivals)
        carried = sum(len(chain.links) for chain in loop.chains)
        return is_free, exact or not contested, _wanted_operation_count(loop, wanted), carried

    mains: list[Region | None] = [None] * len(wanted_loops)
    offers = [
        (merit(loop, wanted), -n, -w) for n, loop in enumerate(loops) for w, wanted in enumerate(wanted_loops)
    ]
    taken: set[int] = set()
    for _, number, wish in sorted(offers, reverse=True):
        if mains[-wish] is None and number not in taken:
            mains[-wish] = loops[-number]
            taken.add(number)
    return mains


def _grade_without_loop(code: Code, wanted: Chains, several: bool) -> list[Evidence]:
    if several and code.loops:
        return [Evidence(Grade.LOST, f"no loop is left for {wanted}")]
    region = straight_region(code.function, code.flow, wanted.operation, wanted.count)
    if region is None:
        return [
            _check_has_or_lacks(code, Has(wanted.opcode, opcode=wanted.operation), Grade.LOST, absent=True)
        ]
    if wanted.trips is None:
        longest = region.chains[0].links
        reason = (
            f"there is no loop, and the trip count is not known (give it as trips); "
            f"the longest run of {wanted.opcode} has {len(longest)} links"
        )
        return [Evidence(Grade.UNKNOWN, reason, cite(region.graph.instructions(longest)))]
    return grade_region(region, wanted, code.is_ptx)


def _loop_notes(
    code: Code, wanted: Chains, main: Region, found: Grade, spare: Sequence[Region]
) -> Iterator[str]:
    body = main.graph.instructions(main.members)
    trips = trips_in(main, wanted)
    facts = [
        f"{len(body)} instructions",
        f"{len(main.graph.instructions(main.control))} of them loop control",
    ]
    if clock_reads := sum(instruction.op.family is Family.CLOCK for instruction in body):
        facts.append(count(clock_reads, "clock read"))
    if trips != 1:
        facts.append(f"unrolled {trips} times")
    if main.counter_step is None:
        facts.append("no counter, so one trip is compared")
    yield f"main loop at {code.place(main.start)}: {', '.join(facts)}"
    for version in spare:
        if intended_chains(version, wanted):
            evidence = grade_region(version, wanted, code.is_ptx)[0]
            same = evidence.grade is found
            outcome = "has the same shape" if same else f"differs: {evidence.grade}, {evidence.reason}"
            yield f"another version at {code.place(version.start)} {outcome}"


def _depends_on_data(code: Code, position: int) -> bool:
    """Whether the instruction depends on loaded data. Parameters, loaded as constants, do not count."""
    definitions, op = code.definitions, code.ops[position]
    conditions = definitions.producers(position, filter(None, (op.guard, *op.uses)))
    origins = definitions.slice(conditions, lambda _: True)
    return any(code.ops[each].space not in (None, Space.CONSTANT) for each in origins)


def _check_has_or_lacks(code: Code, wish: Has, if_missed: Grade, absent: bool = False) -> Evidence:
    running = [each for each in code.function.instructions if not each.op.never_runs]
    alike = [
        each
        for position, each in enumerate(() if absent else code.function.instructions)
        if wish.is_kind_of(each.op) and not each.op.never_runs
        if not wish.branches_on_data or _depends_on_data(code, position)
    ]
    matches = [each for each in alike if each.op.bits >= wish.min_bits]
    forbidden = isinstance(wish, Lacks)
    if matches:
        reason = f"has {wish.description} ({len(matches)})"
        return (
            Evidence(if_missed, reason, cite(matches))
            if forbidden
            else Evidence(Grade.STABLE, reason, cite(matches, 1))
        )
    if unknown := [each for each in running if each.op.family is Family.UNKNOWN]:
        return Evidence(Grade.UNKNOWN, f"unknown opcodes may hide {wish.description}", cite(unknown))
    calls = [
        each
        for position, each in enumerate(code.function.instructions)
        if _calls_another_function(each.op, code) and not each.op.never_runs
        if not (_is_beside(wish, each.op) or _calls_the_driver(code, position))
    ]
    if calls and not forbidden:
        return Evidence(Grade.UNKNOWN, f"calls to other functions may hide {wish.description}", cite(calls))
    if forbidden:
        return Evidence(Grade.STABLE, f"no {wish.description}")
    widest = f"; the widest has {max(each.op.bits for each in alike)} bits" if alike else ""
    return Evidence(if_missed, f"no {wish.description}{widest}", cite(alike))


def _is_beside(wish: Has, call: Operation) -> bool:
    """Whether the wish is about memory, and the call is to ptxas's arithmetic, which stays in registers."""
    return bool(wish.space and call.targets) and all(
        str(each).startswith(_ARITHMETIC_HELPERS) for each in call.targets
    )


def _calls_the_driver(code: Code, position: int) -> bool:
    """Whether it is assert, printf or malloc, whose addresses the driver puts in the module's own table."""
    makers = [code.ops[each] for each in code.definitions.producers(position)]
    is_external = "ABS" in code.ops[position].modifiers and bool(makers)
    return is_external and all(op.sources[:1] and op.sources[0].startswith(_ADDRESS_TABLE) for op in makers)


def _calls_another_function(op: Operation, code: Code) -> bool:
    return op.transfer is Transfer.CALL and not any(target in code.function.labels for target in op.targets)
