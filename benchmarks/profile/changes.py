"""The switches of train.py that make a finding's change."""

import re

from xbackend.model.steps.profile import StepFinding

_SWITCHES = {
    "misaligned-matmul": ("--pad-vocabulary",),
    "unfused-optimizer": ("--fused-optimizer",),
    "layout-change": ("--channels-last",),
    "needless-cast": ("--bfloat16-weights",),
    "launch-bound": ("--cuda-graph",),
}
_CLASS = re.compile(r"torch\.compile to ([A-Z]\w*)")


def switches_for(finding: StepFinding) -> tuple[str, ...]:
    """Nothing, if the script has no switch for it."""
    if finding.rule == "unfused" and (named := _CLASS.search(finding.change)):
        return "--compile-class", named[1]
    return _SWITCHES.get(finding.rule, ())
