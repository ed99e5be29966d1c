"""The output of `list` and `doctor`."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.api.doctor import Finding
from xbackend.api.probes import ProbeInfo
from xbackend.report.text import hanging, plain

_STATUS_STYLES = {"ok": "green", "absent": "yellow", "problem": "red"}


def render_probes(probes: Sequence[ProbeInfo]) -> Iterator[RenderableType]:
    for probe in probes:
        yield Text.assemble(plain(probe.name, "bold"), plain(f"  {probe.summary}"))
        rows = [("intent", probe.intent), ("backends", ", ".join(probe.backends))]
        rows += [("variant", f"{name}: {summary}") for name, summary in probe.variants.items()]
        rows += [("inductor", f"{name}: {summary}") for name, summary in probe.compiled.items()]
        rows += [("baseline", f"{name}: {summary}") for name, summary in probe.baselines.items()]
        rows += [
            ("--set", f"{p.name}={','.join(map(str, p.defaults))}: {p.summary}") for p in probe.parameters
        ]
        for label, text in rows:
            yield hanging(Text(f"  {label:<9}", "dim"), plain(text.removesuffix(": ")))
        yield Text()


def render_findings(findings: Sequence[Finding]) -> Iterator[RenderableType]:
    for finding in findings:
        label = Text.assemble((f"{finding.status:<8}", _STATUS_STYLES[finding.status]), f"{finding.name:<10}")
        yield hanging(label, plain(finding.detail))
