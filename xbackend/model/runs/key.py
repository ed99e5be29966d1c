"""What identifies a cell, and how users type it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from xbackend.errors import UsageError, unknown_choice
from xbackend.model.arch import target_named
from xbackend.model.frontend import CALLABLE
from xbackend.model.frontend import Value as Value
from xbackend.model.options import changed, default_options
from xbackend.model.typed import spelled_as, whole_number

Parameters = Mapping[str, Value]

_LISTED_MATCHES = 12


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def file_name_part(text: str) -> str:
    """The text in a form that is safe in a file name. A short identifier stays as it is."""
    return (
        text
        if text.isidentifier() and len(text.encode()) <= 80
        else re.sub(r"\W+", "_", text, flags=re.A)[:40]
    )


def format_settings(settings: Parameters) -> str:
    return ",".join(f"{name}={value}" for name, value in settings.items())


@dataclass(frozen=True)
class CellKey:
    probe: str
    backend: str
    variant: str
    arch: str
    parameters: Parameters = field(default_factory=dict)
    options: Parameters = field(default_factory=dict)
    # A short hash of the tool versions and the GPU.
    environment: str = ""

    @property
    def name(self) -> str:
        return f"{self.probe}/{self.backend}/{self.variant}"

    @property
    def stem(self) -> str:
        """The readable start of the cell's file names."""
        return "-".join(map(file_name_part, (self.probe, self.backend, self.variant, self.arch)))

    @property
    def slug(self) -> str:
        """A file name that no other cell has."""
        return f"{self.stem}-{digest(asdict(self))[:10]}"

    @property
    def changed_options(self) -> dict[str, Value]:
        return changed(self.options)

    @property
    def form(self) -> str:
        """The variant, with the options that it was built with if they are not the defaults."""
        return (
            f"{self.variant},{format_settings(self.changed_options)}"
            if self.changed_options
            else self.variant
        )

    @property
    def values(self) -> dict[str, Value]:
        """Every parameter and option, the defaults too. A parameter hides an option of the same name."""
        return {**self.parameters, **default_options(), **self.options, **self.parameters}

    @property
    def settings(self) -> dict[str, str]:
        everything = {**(self.values if self.options else self.parameters), "environment": self.environment}
        return {name: str(value) for name, value in everything.items()}

    @property
    def rivalry(self) -> str:
        """A hash that is equal for rivals: cells that share probe, parameters and GPU."""
        return digest(self.probe, self.arch, self.parameters, self.environment)

    def __str__(self) -> str:
        settings = format_settings({**self.parameters, **self.changed_options})
        return f"{self.name}@{self.arch},{settings}".rstrip(",")


def matching_cells(text: str, keys: Sequence[CellKey]) -> list[CellKey]:
    """The keys that `gelu/numba/naive@sm_90,dtype=float16`, or any shorter form of it, stands for."""
    if labelled := [key for key in keys if key.backend == CALLABLE and text in (key.variant, str(key))]:
        return labelled
    name, *conditions = (part.strip() for part in text.replace("@", ",").split(","))
    parts = name.split("/") if name else []
    if len(parts) > 3:
        raise UsageError(
            f"{text!r} is not a cell's name; write it as probe/backend/variant@arch,parameter=value"
        )
    matches = list(keys)
    wanted = list(zip(("probe", "backend", "variant"), parts, strict=False))
    for condition in filter(None, conditions):
        setting, equals, value = condition.partition("=")
        wanted.append((setting, value) if equals else ("arch", setting))
    for typed_attribute, typed in wanted:
        attribute = spelled_as(typed_attribute, {name for key in matches for name in _attributes(key)})
        found = [_attributes(key).get(attribute) for key in matches]
        if not any(found):
            raise unknown_choice(
                "parameter", attribute, {name: 0 for key in matches for name in key.settings}
            )
        # As `run` takes them.
        meant = target_named(typed) if attribute == "arch" else str(whole_number(typed))
        value = (
            meant
            if typed not in found and meant in filter(None, found)
            else spelled_as(typed, filter(None, found))
        )
        if value not in found:
            raise unknown_choice(attribute, value, dict.fromkeys(filter(None, found)))
        matches = [key for key, own in zip(matches, found, strict=True) if own == value]
    return matches


def select_cell(text: str, keys: Sequence[CellKey]) -> CellKey:
    matches = matching_cells(text, keys)
    # A full name leaves out the options that are at their defaults.
    matches = [key for key in matches if str(key) == text] or matches
    if len(matches) > 1:
        names = short_names(matches)
        more = f"; and {len(names) - _LISTED_MATCHES} more" if len(names) > _LISTED_MATCHES else ""
        raise UsageError(
            f"{text!r} matches {len(names)} cells; name one: {'; '.join(names[:_LISTED_MATCHES])}{more}"
        )
    return matches[0]


def _attributes(key: CellKey) -> dict[str, str]:
    return {
        **key.settings,
        "probe": key.probe,
        "backend": key.backend,
        "variant": key.variant,
        "arch": key.arch,
    }


def short_names(keys: Sequence[CellKey]) -> list[str]:
    """Each key with just the settings that tell it from the others of its probe."""
    seen: dict[tuple[str, str], set[str]] = {}
    for key in keys:
        for name, value in key.settings.items():
            seen.setdefault((key.probe, name), set()).add(value)
    names = []
    for key in keys:
        varying = {name: value for name, value in key.settings.items() if len(seen[key.probe, name]) > 1}
        names.append(f"{key.name}@{key.arch},{format_settings(varying)}".rstrip(","))
    return names
