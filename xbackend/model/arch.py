"""GPU architectures, named as in `sm_90`."""

import re

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")
DEFAULT_TARGET = "sm_90"


def arch_number(arch: str) -> int:
    """90 for `sm_90` and `sm_90a`; 0 for a name of another form."""
    found = re.fullmatch(r"sm_(\d{2,3})[af]?", arch)
    return int(found[1]) if found else 0
