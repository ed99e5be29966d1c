"""Facts about SASS opcodes, sm_70 to sm_121."""

from collections.abc import Mapping
from typing import TypeVar

from xbackend.isa.instruction import Family, Space, Transfer

T = TypeVar("T")

KNOWN_ARCHITECTURES = frozenset({70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121})


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def by_word(groups: Mapping[T, str]) -> dict[str, T]:
    """For each word of these texts, the key that it is listed under."""
    return {word: key for key, text in groups.items() for word in text.split()}


_FAMILY_MEMBERS = {
    Family.FP32: """FADD FADD2 FADD32I FCHK FFMA FFMA2 FFMA32I FHADD FHFMA FMNMX FMNMX3 FMUL FMUL2 FMUL32I
        FSEL FSET FSETP FSWZADD UFADD UFFMA UFMNMX UFMUL UFSEL UFSET UFSETP""",
    Family.FP64: "DADD DFMA DMUL DSETP DMNMX",
    Family.FP16: "HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2 VHMNMX",
    Family.INTEGER: """BMSK BREV FLO IABS IADD IADD3 IADD32I IDP IDP4A IMAD IMNMX IMUL IMUL32I ISCADD
        ISCADD32I ISETP LEA LOP LOP3 LOP32I POPC PRMT SEL SGXT SHF SHL SHR VABSDIFF VABSDIFF4 VIADD VIADDMNMX
        VIMNMX VIMNMX3 UBMSK UBREV UCLEA UFLO UIABS UIADD3 UIMAD UIMNMX UISETP ULEA ULOP ULOP3 ULOP32I UPOPC
        UPRMT USEL USGXT USHF USHL USHR UVIADD UVIMNMX""",
    Family.MOVE: "MOV MOV32I MOV64IUR UMOV R2UR UR2UP",
    Family.PREDICATE: "PLOP3 PSETP P2R R2P UPLOP3 UPSETP UP2UR",
    Family.CONVERT: """F2F F2FP F2I F2IP FRND I2F I2FP I2I I2IP UF2F UF2FP UF2I UF2IP UFRND UI2F UI2FP UI2I
        UI2IP""",
    Family.SPECIAL: "MUFU",
    Family.TENSOR: """BGMMA BMMA DMMA HGMMA HMMA IGMMA IMMA OMMA QGMMA QMMA UTCHMMA UTCIMMA UTCOMMA UTCQMMA
        UTCCP UTCSHIFT LDT LDTM STT STTM""",
    Family.LOAD: "LD LDC LDCU LDG LDGMC LDL LDS LDSM ULDC",
    Family.STORE: "ST STAS STG STL STS STSM",
    Family.ATOMIC: "ATOM ATOMG ATOMS RED REDAS REDG",
    Family.ASYNC_COPY: "LDGSTS UBLKCP UBLKPF UBLKRED UTMALDG UTMAPF UTMAREDG UTMASTG",
    Family.TEXTURE: "SUATOM SULD SUQUERY SURED SUST TEX TLD TLD4 TMML TXD TXQ",
    Family.WARP: "CREDUX ELECT MATCH MOVM REDUX SHFL VOTE VOTEU",
    Family.FENCE: "CGAERRBAR ERRBAR FENCE MEMBAR",
    Family.SYNC: """ACQBULK ACQSHMINIT ARRIVES B2R BAR DEPBAR LDGDEPBAR NANOSLEEP R2B SYNCS UCGABAR_ARV
        UCGABAR_WAIT UTCATOMSWS UTCBAR UTMACMDFLUSH WARPGROUP WARPGROUPSET WARPSYNC""",
    Family.CONTROL: """BMOV BPT BRA BREAK BRX BRXU BSSY BSYNC CALL ENDCOLLECTIVE EXIT JMP JMX JMXU KILL
        PREEXIT RET RPCMOV RTT YIELD""",
    Family.SYSTEM: """CCTL CCTLL CCTLT CS2R CS2UR GETLMEMBASE LEPC PMTRIG QSPC S2R S2UR SETCTAID SETLMEMBASE
        UCCTL UGETNEXTWORKID ULEPC UMEMSETS USETMAXREG USETSHMSZ UTMACCTL UVIRTCOUNT""",
    Family.NOP: "NOP",
}
FAMILIES = by_word(_FAMILY_MEMBERS)

# Opcodes that do the work of another one. The uniform datapath's twins are derived below.
_ALIASES = by_word(
    {
        "FADD": "FADD2 FADD32I",
        "FFMA": "FFMA2 FFMA32I",
        "FMUL": "FMUL2 FMUL32I",
        "IADD3": "IADD IADD32I VIADD",
        "MOV": "MOV32I MOV64IUR R2UR",
    }
)
UNIFORM = frozenset(opcode for opcode in FAMILIES if opcode[0] == "U" and opcode[1:] in FAMILIES)
NAMES = _ALIASES | {opcode: _ALIASES.get(opcode[1:], opcode[1:]) for opcode in UNIFORM}
PACKED = words("FADD2 FFMA2 FMUL2")

TRANSFERS = by_word(
    {
        Transfer.BRANCH: "BRA JMP",
        Transfer.INDIRECT: "BRX BRXU JMX JMXU",
        Transfer.CALL: "CALL",
        Transfer.RETURN: "RET RTT",
        Transfer.EXIT: "EXIT KILL",
    }
)

SPACES = by_word(
    {
        Space.GLOBAL: "LDG LDGMC LDGSTS STG ATOMG REDG RED",
        Space.SHARED: "LDS LDSM STS STSM STAS ATOMS REDAS",
        Space.LOCAL: "LDL STL",
        Space.CONSTANT: "LDC LDCU ULDC",
        Space.GENERIC: "LD ST ATOM",
    }
)

# Bits that a memory instruction moves for each thread, by modifier; 32 without one.
ACCESS_BITS = by_word(
    {
        8: "U8 S8",
        16: "U16 S16",
        64: "64 U64 S64 F64 F32x2 F16x4 BF16x4",
        128: "128 F32x4 F16x8 BF16x8",
        256: "256",
    }
)

# By default an instruction writes its leading predicates and the register after them.
# These write a fixed number of operands instead.
RESULT_COUNTS = by_word(
    {
        0: """ACQBULK BAR BPT BRA BREAK BRX BRXU BSSY BSYNC CALL CCTL CCTLL CCTLT DEPBAR ENDCOLLECTIVE EXIT
            JMP JMX JMXU KILL LDGSTS NANOSLEEP PMTRIG R2B RET RTT SETCTAID SETLMEMBASE STT STTM SURED SUST
            USETSHMSZ UVIRTCOUNT WARPGROUP WARPSYNC YIELD""",
        1: "FCHK R2P UR2UP",
        2: "DSETP FSETP HSETP2 ISETP PLOP3 PSETP UFSETP UISETP UPLOP3 UPSETP",
    }
)
# Predicates that directly follow the result of these are carries out.
CARRY_OUT = words("B2R IADD IADD3 IMAD LEA UCLEA UIADD3 UIMAD ULEA VIMNMX VIMNMX3 VABSDIFF VABSDIFF4")
TWO_RESULTS = words("LDG TEX TLD TLD4 TXD")
# Every operand but the last is a result.
VOTES = words("VOTE VOTEU")

# Registers that each thread holds of (D and C, A, B), by opcode and shape. D and C halve for FP16 results.
MMA_REGISTERS = {
    ("HMMA", "884"): (2, 2, 2),
    ("HMMA", "1684"): (4, 2, 1),
    ("HMMA", "1688"): (4, 2, 1),
    ("HMMA", "16816"): (4, 4, 2),
    ("HMMA", "16832"): (4, 4, 4),
    ("IMMA", "8816"): (2, 1, 1),
    ("IMMA", "8832"): (2, 1, 1),
    ("IMMA", "16816"): (4, 2, 1),
    ("IMMA", "16832"): (4, 4, 2),
    ("IMMA", "16864"): (4, 4, 2),
    ("QMMA", "16816"): (4, 2, 1),
    ("QMMA", "16832"): (4, 4, 2),
    ("QMMA", "16864"): (4, 4, 4),
    ("OMMA", "16864"): (4, 4, 2),
    ("OMMA", "168128"): (4, 4, 4),
    ("BMMA", "88128"): (2, 1, 1),
    ("BMMA", "168128"): (4, 2, 1),
    ("BMMA", "168256"): (4, 4, 2),
    ("DMMA", "884"): (4, 2, 2),
    ("DMMA", "8x8x4"): (4, 2, 2),
    ("DMMA", "16x8x4"): (8, 4, 2),
    ("DMMA", "16x8x8"): (8, 8, 4),
    ("DMMA", "16x8x16"): (8, 16, 8),
}
