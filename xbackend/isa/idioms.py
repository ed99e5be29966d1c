"""PTX forms beside the SASS that they become."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Idiom:
    meaning: str
    ptx: str
    sass: str
    # Matches the start of a mnemonic in either language.
    pattern: str


IDIOMS = (
    Idiom("warp matrix multiply", "mma.sync", "HMMA", r"[BDHIOQ]MMA|mma\.|wmma\.mma"),
    Idiom("warpgroup matrix multiply", "wgmma.mma_async", "HGMMA", r"[BHIQ]GMMA|wgmma\.mma_async"),
    Idiom("tensor-memory matrix multiply", "tcgen05.mma", "UTC*MMA", r"UTC[HIOQ]MMA|tcgen05\.mma"),
    Idiom("asynchronous copy to shared memory", "cp.async", "LDGSTS", r"LDGSTS|cp\.async\.c[ag]\."),
    Idiom(
        "bulk tensor copy",
        "cp.async.bulk.tensor",
        "UTMA*",
        r"UTMA(?:LDG|STG|REDG|PF)|cp\.(?:reduce\.)?async\.bulk\.(?:prefetch\.)?tensor",
    ),
    Idiom("bulk copy", "cp.async.bulk", "UBLKCP", r"UBLKCP|cp\.async\.bulk\.(?:shared|global)"),
    Idiom("matrix load from shared memory", "ldmatrix", "LDSM", r"LDSM|ldmatrix"),
    Idiom("matrix store to shared memory", "stmatrix", "STSM", r"STSM|stmatrix"),
    Idiom("logic by truth table", "lop3, and, or, xor", "LOP3.LUT", r"LOP3\.LUT|lop3\."),
    Idiom("read-only load", "ld.global.nc", "LDG.CONSTANT", r"LDG\..*CONSTANT|ld\.global.*\.nc\b"),
    Idiom(
        "streaming load", "ld.global.cs", "LDG.EF", r"LDG\..*\bEF\b|ld\.global.*(?:\.cs\b|L1::evict_first)"
    ),
    Idiom(
        "streaming store", "st.global.cs", "STG.EF", r"STG\..*\bEF\b|st\.global.*(?:\.cs\b|L1::evict_first)"
    ),
    Idiom("last-use load", "ld.global.lu", "LDG.LU", r"LDG\..*\bLU\b|ld\.global.*\.lu\b"),
    Idiom("load that skips L1", "ld.global.cg", "LDG.STRONG.GPU", r"LDG\..*STRONG\.GPU|ld\.global.*\.cg\b"),
)


@lru_cache(maxsize=1 << 12)
def idiom_of(mnemonic: str) -> Idiom | None:
    return next((idiom for idiom in IDIOMS if re.match(idiom.pattern, mnemonic[:200])), None)
