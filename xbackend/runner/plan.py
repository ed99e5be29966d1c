"""From what the user asked for to the cells of a run."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xbackend.backends.base import MATH_MODE
from xbackend.errors import UsageError, unknown_choice
from xbackend.model.arch import DEFAULT_TARGET, TARGETS
from xbackend.model.key import BACKENDS, FRONTENDS, LIBRARY, CellKey, Value, format_settings
from xbackend.model.record import Device
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named, Probe


@dataclass(frozen=True)
class Selection:
    """An empty field means all, or the default."""

    probes: Sequence[str]
    backends: Sequence[str]
    variants: Sequence[str]
    archs: Sequence[str]
    settings: Mapping[str, Sequence[Value]]


def plan(suite: Suite, selection: Selection, device: Device | None, environment: str) -> list[CellKey]:
    probes = {name: suite.probe(name) for name in selection.probes or suite.probe_names()}
    native = device.arch if device else None
    _check("backend", selection.backends, BACKENDS)
    _check("architecture", selection.archs, [*TARGETS, *filter(None, [native])])
    offered = (
        variant for probe in probes.values() for each in BACKENDS for variant in probe.variants_of(each)
    )
    _check("variant", selection.variants, [variant.name for variant in offered])
    _check(
        "parameter", list(selection.settings), [each.name for p in probes.values() for each in p.parameters]
    )
    backends = [backend for backend in BACKENDS if backend in (selection.backends or BACKENDS)]
    keys = [
        CellKey(
            name,
            backend,
            variant.name,
            arch,
            parameters,
            MATH_MODE if backend in FRONTENDS else {},
            environment,
        )
        for name, probe in probes.items()
        for arch in dict.fromkeys(selection.archs or [native or DEFAULT_TARGET])
        for parameters in _combinations(suite, name, probe, selection.settings)
        for backend in backends
        for variant in probe.variants_of(backend)
        # Only a launch shows a baseline's code, so it is planned only where it can be timed.
        if variant.name in (selection.variants or [variant.name]) and (backend != LIBRARY or arch == native)
        if variant.applies(Named(parameters))
    ]
    if not keys:
        raise UsageError(
            "that selects no cell; baselines (the library backend) run only on this machine's own GPU"
        )
    return keys


def _check(kind: str, given: Sequence[str], valid: Sequence[str]) -> None:
    for name in given:
        if name not in valid:
            raise unknown_choice(kind, name, dict.fromkeys(valid))


def _combinations(
    suite: Suite, name: str, probe: Probe, settings: Mapping[str, Sequence[Value]]
) -> Iterator[dict[str, Value]]:
    axes = {
        each.name: list(dict.fromkeys(map(each.parse, settings.get(each.name) or each.defaults)))
        for each in probe.parameters
    }
    for values in itertools.product(*axes.values()):
        parameters = dict(zip(axes, values, strict=True))
        p = Named(probe.code_parameters(parameters))
        try:
            if not (objection := probe.objection(p)):
                probe.tensors(p), probe.intent(p), probe.work(p), probe.tolerance(p)
        except Exception as error:
            objection = suite.explain(error)
        if objection:
            raise UsageError(
                f"{name} cannot run with {format_settings(parameters) or 'its defaults'}: {objection}"
            )
        yield parameters
