"""One computation: its parameters, inputs, reference and Intent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from xbackend.errors import UsageError, unknown_choice
from xbackend.model.code.intent import Intent
from xbackend.model.frontend import BOOLEANS, INDUCTOR, LIBRARY
from xbackend.model.launch import Tensor
from xbackend.model.runs.key import CellKey, Value
from xbackend.model.runs.record import Work
from xbackend.model.typed import spelled_as, whole_number

CORE = "core"


class Named:
    """Values read as attributes: `p.depth` for parameters, `t.x` for tensors."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no {name!r} here; there is: {', '.join(vars(self))}")


def block_size(p: Named, default: int) -> int:
    """Threads a block: what a sweep over `block` asks for, or else the variant's own choice."""
    return int(vars(p).get("block", default))


@dataclass(frozen=True)
class Parameter:
    """A value that a probe can be swept over. If `default` is a tuple, a run takes each of its values.

    A parameter that is `data_only` changes what the inputs hold and nothing else, so its values share
    one build, and only `fill` and `reference` see it. `decide` also takes the values that it `tries`.
    The simulator verifies a cell with a value of at most `small`. Without that, it halves large sizes itself.
    """

    name: str
    default: Value | tuple[Value, ...]
    summary: str = ""
    choices: tuple[Value, ...] = ()
    minimum: int | None = None
    maximum: int | None = None
    data_only: bool = False
    tries: tuple[Value, ...] = ()
    small: int | None = None

    @property
    def defaults(self) -> tuple[Value, ...]:
        return self.default if isinstance(self.default, tuple) else (self.default,)

    def lowered(self, value: Value) -> Value:
        return min(value, self.small) if self.small is not None and type(value) is int else value

    def parse(self, given: Value) -> Value:
        text = str(given).strip()
        if self.choices:
            meant = spelled_as(text.removeprefix("torch."), self.choices)
            for choice in self.choices:
                if str(choice) in (text, meant) or (type(choice) is int and choice == whole_number(text)):
                    return choice
            raise unknown_choice(self.name, text, self.choices)
        example = self.defaults[0]
        if isinstance(example, str):
            return text
        if isinstance(example, bool):
            if text.lower() not in BOOLEANS:
                raise unknown_choice(self.name, text, ("true", "false"))
            return BOOLEANS[text.lower()]
        number = _number(text, type(example))
        low, high = self.minimum, self.maximum
        if number is None or (low is not None and number < low) or (high is not None and number > high):
            kind = "a whole number" if isinstance(example, int) else "a number"
            limits = (f" from {low}" if low is not None else "") + (
                f" up to {high}" if high is not None else ""
            )
            raise UsageError(f"{self.name} cannot be {text!r}; choose {kind}{limits}")
        return number


def _number(text: str, kind: type[int] | type[float]) -> int | float | None:
    if (whole := whole_number(text)) is not None:
        return kind(whole)
    try:
        number = kind(text)
    except ValueError:
        return None
    return number if number - number == 0 else None  # neither NaN nor infinite


@dataclass(frozen=True)
class Expected:
    """The float64 or exact `values` of an output, from its flat index `start` on."""

    output: str
    values: Any
    start: int = 0


@dataclass(frozen=True)
class Tolerance:
    """The error allowed in each element: `absolute + relative * |expected|`. The default is exact."""

    absolute: float = 0.0
    relative: float = 0.0


Reference = Callable[[Named, Named], Iterable[Expected]]


@dataclass(frozen=True)
class Variant:
    """One way to write the probe. Each backend's file defines a function of this name.

    `reference` and `intent` replace the probe's, for a variant whose constants or whose job differ. One
    that is not `ranked`, such as a plain copy, is shown as a limit and never as the winner. It has no cell
    for parameters to which it does not apply. One that is no `default` runs when it is named, with `--all`,
    and in `decide`, which takes the first variant that keeps the shape as the cheapest.
    """

    name: str
    summary: str = ""
    reference: Reference | None = None
    ranked: bool = True
    intent: Callable[[Named], Intent] | None = None
    applies: Callable[[Named], bool] = lambda p: True
    default: bool = True


@dataclass(frozen=True)
class Probe:
    """One computation to compare.

    Each function takes the parameters first. `fill` and `reference` also take the torch tensors.
    """

    summary: str
    parameters: tuple[Parameter, ...]
    variants: tuple[Variant, ...]
    inputs: Callable[[Named], tuple[Tensor, ...]]
    outputs: Callable[[Named], tuple[Tensor, ...]]
    # Writes the inputs in place. torch's generator is seeded before each call.
    fill: Callable[[Named, Named], None]
    # Must cover every output, in pieces if it is large.
    reference: Reference
    intent: Callable[[Named], Intent]
    tolerance: Callable[[Named], Tolerance] = lambda p: Tolerance()
    work: Callable[[Named], Work] = lambda p: Work()
    baselines: tuple[Variant, ...] = ()
    # Tensors that kernels write measurements to. They have no reference.
    readings: Callable[[Named], tuple[Tensor, ...]] = lambda p: ()
    # Gets `execute(**changed_parameters)`, which launches the same code again and returns the tensors.
    metrics: Callable[[Named, Callable[..., Named]], Mapping[str, float]] | None = None
    # Says what is wrong with a combination of parameters, or returns None.
    objection: Callable[[Named], str | None] = lambda p: None
    # Plain torch functions for the backend `inductor`. What torch.compile makes of each is graded.
    compiled: tuple[Variant, ...] = ()
    # A run that names no probe takes the core group. A group's name selects its probes.
    group: str = CORE
    # The frontends that a run takes only when they are named, with `--all`, and in `decide`.
    on_request: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for kind, items in (
            ("parameter", self.parameters),
            ("variant", self.variants),
            ("baseline", self.baselines),
            ("compiled variant", self.compiled),
        ):
            names = [item.name for item in items]
            if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
                raise UsageError(f"{kind} names must be distinct Python identifiers, not: {', '.join(names)}")

    def code_parameters(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {each.name: values[each.name] for each in self.parameters if not each.data_only}

    def variants_of(self, backend: str) -> tuple[Variant, ...]:
        return {LIBRARY: self.baselines, INDUCTOR: self.compiled}.get(backend, self.variants)

    def variant_of(self, key: CellKey) -> Variant:
        return next(variant for variant in self.variants_of(key.backend) if variant.name == key.variant)

    def intent_of(self, key: CellKey) -> Intent:
        return (self.variant_of(key).intent or self.intent)(Named(self.code_parameters(key.parameters)))

    def tensors(self, p: Named) -> tuple[Tensor, ...]:
        return (*self.inputs(p), *self.outputs(p), *self.readings(p))
