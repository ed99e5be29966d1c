"""A run's report, for --json."""

from typing import Any

from xbackend.report.export.frame import to_rows
from xbackend.report.findings import findings
from xbackend.report.runs.cases import by_probe
from xbackend.report.runs.overview import entries
from xbackend.report.runs.stored import StoredRun


def report_json(run: StoredRun) -> dict[str, Any]:
    probes = {
        probe: {
            "summary": {
                backend: {"grade": entry.grade, "relative_times": entry.ratios, "failed": entry.failed}
                for backend, entry in entries(records).items()
            },
            "findings": dict(findings(records).parts),
        }
        for probe, records in by_probe(run.records).items()
    }
    return {
        "run": run.name,
        "skipped": run.skipped,
        "missing": list(map(str, run.missing)),
        "probes": probes,
        "cells": to_rows([(run.name, run.records)]),
    }
