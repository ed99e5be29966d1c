"""Known ways to lose speed or to mismeasure. A false alarm costs more than a miss."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from xbackend.analysis.code import Code
from xbackend.analysis.hazards import (
    access,
    atomics,
    indexing,
    local_memory,
    parameters,
    precision,
    spaces,
    tensor,
    timing,
)
from xbackend.analysis.hazards.alignment import UNALIGNED, unaligned_argument
from xbackend.analysis.hazards.base import Finding
from xbackend.analysis.hazards.remedies import remedy
from xbackend.analysis.hazards.weights import weights
from xbackend.analysis.hazards.widths import in_any_block
from xbackend.isa.resources import Resources, Usage
from xbackend.model.code.alignment import LostVectors
from xbackend.model.code.verdict import Hazard, cite, largest_first

NARROW, _SERIALIZED = "narrow-access", "serialized-wgmma"
_IGNORED = "'setmaxnreg' ignored"
COUNTED = ("uncoalesced", "bank-conflict")
RULES: dict[str, Callable[[Code], Finding | None]] = {
    "fp64": precision.fp64,
    NARROW: access.narrow_access,
    "spill": local_memory.spill,
    "local-array": parameters.own_local_array,
    "parameter-copy": parameters.parameter_copy,
    "fenced-atomic": atomics.fenced_atomic,
    "global-atomic": atomics.global_atomic,
    "contended-atomic": in_any_block(atomics.contended_atomic),
    "wide-index": indexing.wide_index,
    "negative-index": indexing.negative_index,
    "uncoalesced": in_any_block(access.uncoalesced),
    "bank-conflict": in_any_block(access.bank_conflict, narrowest=4),
    "generic-access": spaces.generic_access,
    "divergent-constant": in_any_block(spaces.divergent_constant),
    "operand-layout": tensor.operand_layout,
    _SERIALIZED: tensor.serialized_wgmma,
    "load-in-timed-region": timing.load_in_timed_region,
}


def find_hazards(code: Code, origin: str, resources: Resources) -> tuple[Hazard, ...]:
    """The hazards of every rule, heaviest first. `origin` only picks the wording of the remedies."""
    if not code.function.instructions:
        return _reported_spill(origin, resources)
    # ptxas's own count overrules a pattern that only looks like a spill.
    rules = (rule for rule in RULES if rule != "spill" or resources.spill_store_bytes != 0)
    return weighed(findings_by(rules, code), code, origin) if code.understood else ()


def recounted(hazards: tuple[Hazard, ...], code: Code, origin: str) -> tuple[Hazard, ...]:
    """The hazards, with those that counts can settle found again from `code.counts`."""
    kept = {each.rule: each for each in hazards if each.rule not in COUNTED}
    found = findings_by((rule for rule in RULES if rule in kept or rule in COUNTED), code)
    fresh = {each.rule: each for each in weighed(found, code, origin)}
    kept |= {rule: replace(kept[rule], weight=fresh[rule].weight) for rule in kept.keys() & fresh}
    return _cause_first((fresh | kept).values())


def with_unaligned(
    hazards: tuple[Hazard, ...], code: Code, lost: LostVectors, origin: str
) -> tuple[Hazard, ...]:
    """The hazards and `unaligned-argument`."""
    if not (found := unaligned_argument(code, lost)):
        return hazards
    weight = weights(code, {UNALIGNED: found._replace(factors={})})[UNALIGNED]
    hazard = replace(hazard_of(UNALIGNED, found, code, origin), weight=weight, advisory=True)
    return _cause_first((hazard, *hazards))


def _cause_first(hazards: Collection[Hazard]) -> tuple[Hazard, ...]:
    """The largest first. `unaligned-argument` names the cause of a `narrow-access`, so it comes before."""
    weight = max((each.weight or 0 for each in hazards if each.rule in (NARROW, UNALIGNED)), default=0)
    cause = [replace(each, weight=weight) for each in hazards if each.rule == UNALIGNED]
    return largest_first((*cause, *(each for each in hazards if each.rule != UNALIGNED)))


def findings_by(rules: Iterable[str], code: Code) -> dict[str, Finding]:
    return {rule: found for rule in rules if (found := RULES[rule](code))}


def weighed(found: Mapping[str, Finding], code: Code, origin: str) -> tuple[Hazard, ...]:
    shares = weights(code, found)
    return largest_first(
        replace(hazard_of(rule, each, code, origin), weight=shares.get(rule)) for rule, each in found.items()
    )


def hazard_of(rule: str, found: Finding, code: Code, origin: str) -> Hazard:
    shown = list(dict.fromkeys(found.positions))
    advice, sites = remedy(rule, origin, found.causes, found.size), cite(code.at(shown[:6]))
    is_counted = rule in COUNTED and shown[0] in code.counts
    others = tuple(sorted(each.address for each in code.at(shown[6:])))
    return Hazard(
        rule, found.message, advice, len(shown), sites, found.severity, is_counted, other_addresses=others
    )


def _reported_spill(origin: str, resources: Resources) -> tuple[Hazard, ...]:
    if not resources.spill_store_bytes:
        return ()
    stored, loaded = resources.spill_store_bytes, resources.spill_load_bytes
    message = f"ptxas reports {stored} bytes of spill stores and {loaded} of loads"
    causes = local_memory.register_ceiling(resources.registers or 0, ())
    return (Hazard("spill", message, remedy("spill", origin, causes), 0, ()),)


def _with_ignored_request(hazard: Hazard, usage: Usage, origin: str) -> Hazard:
    """A spill names its cause if the kernel asked for more registers, and ptxas ignored that."""
    note = next((each for each in usage.notes if _IGNORED in each), None)
    if hazard.rule != "spill" or note is None:
        return hazard
    message = f"{hazard.message}; ptxas {note.split()[0]} ignored setmaxnreg{note.partition(_IGNORED)[2]}"
    return replace(hazard, message=message, remedy=remedy("spill", origin, ("ignored setmaxnreg",)))


def with_ptxas_notes(hazards: tuple[Hazard, ...], usage: Usage, origin: str) -> tuple[Hazard, ...]:
    """The hazards, corrected by ptxas's report: in the code, a source's own waits look serialized too."""
    hazards = tuple(_with_ignored_request(each, usage, origin) for each in hazards)
    others = tuple(each for each in hazards if each.rule != _SERIALIZED)
    note = next((each for each in usage.notes if "are serialized" in each), None)
    if note is None:
        is_ptxas_report = usage.resources.spill_store_bytes is not None
        return others if is_ptxas_report else hazards
    seen = next((each for each in hazards if each.rule == _SERIALIZED), Hazard(_SERIALIZED, "", "", 0, ()))
    number, reason = note.split()[0], note.partition("are serialized")[2]
    message = f"ptxas {number} serialized every wgmma{reason}"
    advice = remedy(_SERIALIZED, origin, tensor.causes_in(note))
    return largest_first((*others, replace(seen, message=message, remedy=advice)))
