"""Values inside tuples, lists, dicts, dataclasses and namespaces."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

# Deeper than any real argument, and so also the end of a cycle.
_DEPTH = 12


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else None


def leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each innermost value, after the keys that lead to it."""
    parts = _parts(value) if len(path) < _DEPTH else None
    if parts is None:
        yield path, value
    for key, part in (parts or {}).items():
        yield from leaves(part, (*path, key))


def mapped(change: Callable[[Any], Any], value: Any, depth: int = 0) -> Any:
    """The value with `change` applied to each leaf. A container with no change stays the same object."""
    parts = _parts(value) if depth < _DEPTH else None
    if parts is None:
        return change(value)
    new = {key: mapped(change, part, depth + 1) for key, part in parts.items()}
    if all(new[key] is part for key, part in parts.items()):
        return value
    if isinstance(value, tuple | list):
        return type(value)(*new.values()) if hasattr(value, "_fields") else type(value)(new.values())
    twin = copy.copy(value)
    for key, part in new.items():
        twin.__setitem__(key, part) if isinstance(value, Mapping) else object.__setattr__(twin, key, part)
    return twin
