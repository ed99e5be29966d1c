"""Dataclasses to versioned JSON and back."""

import dataclasses
import enum
import json
import types
import typing
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from xbackend.errors import UsageError

FORMAT = 1

T = TypeVar("T")


class NewerFormat(UsageError):
    """Stored by a later release."""


def to_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: to_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_data(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_data(item) for item in value]
    return value.value if isinstance(value, enum.Enum) else value


def dumps(value: Any, indent: int | None = None) -> str:
    return (
        json.dumps(
            {"format": FORMAT, **to_data(value)}, allow_nan=False, indent=indent, separators=(",", ":")
        )
        + "\n"
    )


def loads(kind: type[T], text: str | bytes) -> T:
    """Raises NewerFormat, or a plain ValueError for damaged text."""
    try:
        data = json.loads(text, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no format version")
    if version > FORMAT:
        raise NewerFormat(f"it has format {version}, and this release reads up to {FORMAT}; upgrade xbackend")
    return typing.cast(T, _from_data(kind, data))


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant} where a number belongs")


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _from_data(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if type(data) in arguments:
            return data
        return _from_data(arguments[0], data)
    if origin is tuple and isinstance(data, list):
        return tuple(_from_data(arguments[0], item) for item in data)
    if origin is Mapping and isinstance(data, dict):
        return {key: _from_data(arguments[1], item) for key, item in data.items()}
    if origin is None and isinstance(kind, type):
        if dataclasses.is_dataclass(kind) and isinstance(data, dict):
            # A later release may add fields without a new format version; they are passed over.
            hints = _field_types(kind)
            try:
                return kind(**{name: _from_data(hints[name], data[name]) for name in hints if name in data})
            except TypeError as error:
                raise ValueError(f"a field of its {kind.__name__} is missing") from error
        if issubclass(kind, enum.Enum):
            return kind(data)
        if type(data) is kind or (kind is float and type(data) is int):
            return data
    raise ValueError(f"it holds {data!r:.40} where {getattr(kind, '__name__', kind)} belongs")
