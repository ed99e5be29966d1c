"""What the machine code should look like, as data."""

import re
from dataclasses import dataclass, field

from xbackend.errors import UsageError, unknown_choice
from xbackend.isa.instruction import Family, Operation, Space, Transfer
from xbackend.isa.sass import opcodes as sass_opcodes


@dataclass(frozen=True)
class Chains:
    """A loop with `count` independent chains of `opcode`, each `depth` links a source trip.

    `step` is what the source adds to its loop counter on each trip. `trips` is the trip count,
    if the compiler knows it and so may leave no loop at all.
    """

    opcode: str
    count: int
    depth: int
    step: int = 1
    trips: int | None = None

    def __post_init__(self) -> None:
        if self.opcode not in sass_opcodes.FAMILIES:
            raise unknown_choice("opcode", self.opcode, _USUAL_OPCODES)
        for name in ("count", "depth", "step", "trips"):
            # JSON takes no numpy integers.
            if (number := getattr(self, name)) is not None:
                object.__setattr__(self, name, int(number))
        if min(self.count, self.depth, self.step, 1 if self.trips is None else self.trips) < 1:
            raise UsageError("an expectation's chain count, depth, step and trips must each be at least 1")

    @property
    def operation(self) -> str:
        return sass_opcodes.NAMES.get(self.opcode, self.opcode)

    def __str__(self) -> str:
        return f"{self.opcode}:{self.count}x{self.depth}"


_USUAL_OPCODES = (
    "FADD",
    "FMUL",
    "FFMA",
    "DADD",
    "DFMA",
    "HFMA2",
    "IADD3",
    "IMAD",
    "LOP3",
    "or any SASS opcode",
)


def parse_chains(text: str, step: int = 1, trips: int | None = None) -> Chains:
    found = re.fullmatch(r"(\w+):(\d{1,9})[xX](\d{1,9})", text.strip())
    if found is None:
        raise UsageError(f"cannot read the expectation {text!r}; write OPCODE:CHAINSxDEPTH, as in FFMA:8x16")
    return Chains(found[1].upper(), int(found[2]), int(found[3]), step, trips)


@dataclass(frozen=True)
class Has:
    """The kernel holds an instruction that matches every field given.

    Any one of `modifiers` will do, so that SASS and PTX can each have their spelling: `("EF", "cs")`.
    `branches_on_data` asks for a jump whose condition comes from memory, which a bounds check's does not.
    """

    description: str
    family: str | None = None
    space: str | None = None
    opcode: str | None = None
    min_bits: int = 0
    modifiers: tuple[str, ...] = ()
    branches_on_data: bool = False
    # True in a `Lacks`, which JSON cannot tell by its class.
    absent: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.family is not None and self.family not in list(Family):
            raise unknown_choice("instruction family", self.family, Family)
        if self.space is not None and self.space not in list(Space):
            raise unknown_choice("memory space", self.space, Space)
        if isinstance(self.modifiers, str) or any(not each or "." in each for each in self.modifiers):
            raise UsageError(
                f'modifiers cannot be {self.modifiers!r}; give a tuple of undotted names, as in ("EF", "cs")'
            )
        object.__setattr__(self, "modifiers", tuple(self.modifiers))
        object.__setattr__(self, "min_bits", int(self.min_bits))
        object.__setattr__(self, "branches_on_data", bool(self.branches_on_data))

    def is_kind_of(self, op: Operation) -> bool:
        """Whether `op` matches, its width and the origin of its condition aside."""
        return (
            self.family in (None, op.family)
            and self.space in (None, op.space)
            and self.opcode in (None, op.opcode, op.name)
            and (not self.modifiers or any(each in op.modifiers for each in self.modifiers))
            and (not self.branches_on_data or (op.transfer is Transfer.BRANCH and op.conditional))
        )


@dataclass(frozen=True)
class Lacks(Has):
    """The kernel holds no instruction that matches every field given."""

    absent: bool = field(default=True, kw_only=True, repr=False)


@dataclass(frozen=True)
class Intent:
    """What a kernel's code should hold.

    Each of `loops` must match a different loop. A missed `must` grades as lost, and a missed `should` as
    transformed.
    """

    loops: tuple[Chains, ...] = ()
    must: tuple[Has, ...] = ()
    should: tuple[Has, ...] = ()

    def __post_init__(self) -> None:
        if not (self.loops or self.must or self.should):
            raise UsageError("an Intent needs at least one of loops, must and should")
        object.__setattr__(self, "loops", tuple(self.loops))
        for name in ("must", "should"):
            wishes = (Lacks(**vars(each)) if each.absent else each for each in getattr(self, name))
            object.__setattr__(self, name, tuple(wishes))

    def __str__(self) -> str:
        wishes = [
            f"no {wish.description}" if isinstance(wish, Lacks) else wish.description
            for wish in (*self.must, *self.should)
        ]
        return ", ".join((*map(str, self.loops), *wishes))


def intent_of(expect: str | None, step: int = 1, trips: int | None = None) -> Intent | None:
    """The Intent that an expectation such as `FFMA:8x16` stands for."""
    return None if expect is None else Intent(loops=(parse_chains(expect, step, trips),))
