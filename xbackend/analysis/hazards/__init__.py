"""Known ways to lose speed or to mismeasure. A false alarm costs more than a miss."""

from xbackend.analysis.code import Code
from xbackend.analysis.hazards import access, atomics, indexing, local_memory, precision, timing
from xbackend.analysis.hazards.remedies import remedy
from xbackend.isa.resources import Resources
from xbackend.model.hazard import Hazard
from xbackend.model.verdict import cite

RULES = {
    "fp64": precision.fp64,
    "narrow-access": access.narrow_access,
    "spill": local_memory.spill,
    "local-array": local_memory.local_array,
    "fenced-atomic": atomics.fenced_atomic,
    "global-atomic": atomics.global_atomic,
    "contended-atomic": atomics.contended_atomic,
    "wide-index": indexing.wide_index,
    "negative-index": indexing.negative_index,
    "uncoalesced": access.uncoalesced,
    "bank-conflict": access.bank_conflict,
    "load-in-timed-region": timing.load_in_timed_region,
}


def find_hazards(code: Code, frontend: str | None, resources: Resources) -> tuple[Hazard, ...]:
    """`frontend` only picks the remedy."""
    if not code.function.instructions:
        return _reported_spill(frontend, resources)
    hazards = []
    for rule, find in RULES.items():
        # ptxas's own count overrules a pattern that only looks like a spill.
        is_ruled_out = not code.understood or (rule == "spill" and resources.spill_store_bytes == 0)
        if not is_ruled_out and (found := find(code)):
            message, positions = found
            shown = list(dict.fromkeys(positions))
            hazards.append(
                Hazard(rule, message, remedy(rule, frontend), len(shown), cite(code.at(shown[:6])))
            )
    return tuple(hazards)


def _reported_spill(frontend: str | None, resources: Resources) -> tuple[Hazard, ...]:
    if not resources.spill_store_bytes:
        return ()
    stored, loaded = resources.spill_store_bytes, resources.spill_load_bytes
    message = f"ptxas reports {stored} bytes of spill stores and {loaded} of loads"
    return (Hazard("spill", message, remedy("spill", frontend), 0, ()),)
