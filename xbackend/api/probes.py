"""What a suite offers."""

import os
from dataclasses import dataclass, field

from xbackend.model.frontend import INDUCTOR, frontends
from xbackend.suite.loader import Suite
from xbackend.suite.probe import CORE, Named, Parameter


@dataclass(frozen=True)
class ProbeInfo:
    name: str
    summary: str
    intent: str
    parameters: tuple[Parameter, ...]
    backends: tuple[str, ...]
    # Name to summary.
    variants: dict[str, str]
    baselines: dict[str, str]
    compiled: dict[str, str] = field(default_factory=dict)
    group: str = CORE


def list_probes(suite: str | os.PathLike[str] | None = None) -> list[ProbeInfo]:
    opened = Suite.open(suite)
    return [_describe(opened, name) for name in opened.probe_names()]


def _describe(suite: Suite, name: str) -> ProbeInfo:
    probe = suite.probe(name)
    return ProbeInfo(
        name=name,
        summary=probe.summary,
        intent=str(probe.intent(Named({each.name: each.defaults[0] for each in probe.parameters}))),
        parameters=probe.parameters,
        backends=tuple(
            backend for backend in (*frontends(), INDUCTOR) if suite.declaration(backend, name).is_file()
        ),
        variants={variant.name: variant.summary for variant in probe.variants},
        baselines={variant.name: variant.summary for variant in probe.baselines},
        compiled={variant.name: variant.summary for variant in probe.compiled},
        group=probe.group,
    )
