"""A table of the private names that a frontend uses in its compiler. A missing one gives a clear error."""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

from xbackend.errors import ToolError


class PrivateNames:
    """Access to a compiler's private names.

    `places` holds each name as "module:path", and a field of instances as "module:Class@field".
    """

    def __init__(self, places: Mapping[str, str], unsupported: Callable[[str], ToolError]) -> None:
        self.places, self._unsupported = places, unsupported
        self.locate = functools.cache(self._locate)

    def _locate(self, name: str) -> tuple[Any, str]:
        """The module or class that holds the name, and what it is called there."""
        module, _, path = self.places[name].partition(":")
        *owners, attribute = path.replace("@", ".").split(".")
        try:
            owner = functools.reduce(getattr, owners, importlib.import_module(module))
            if not (_has_field(owner, attribute) if "@" in path else hasattr(owner, attribute)):
                importlib.import_module(f"{module}.{path}")
        except (ImportError, AttributeError) as error:
            raise self._unsupported(f"it has no {module}.{path.replace('@', '.')}") from error
        return owner, attribute

    def check(self) -> None:
        """Raise unless the installed compiler has every name."""
        for name in self.places:
            self.locate(name)

    def get(self, name: str) -> Any:
        return getattr(*self.locate(name))

    def of(self, instance: Any, name: str) -> Any:
        """A field or a method of this instance."""
        return getattr(instance, self.locate(name)[1])

    def set(self, instance: Any, name: str, value: Any) -> None:
        setattr(instance, self.locate(name)[1], value)

    def replaced(self, name: str, stand_in: Any) -> AbstractContextManager[Any]:
        return mock.patch.object(*self.locate(name), stand_in)

    @contextmanager
    def wrapped(self, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
        """Patch a function so that `wrapper` is called with the original and then the arguments."""
        original = self.get(name)
        current = [functools.partial(wrapper, original)]
        try:
            with self.replaced(name, lambda *args, **keywords: current[0](*args, **keywords)):
                yield
        finally:
            # A module that was first imported meanwhile may have kept the stand-in under its own name.
            current[0] = original

    @contextmanager
    def reading_internals(self) -> Iterator[None]:
        """Turn the errors that changed internals would cause into an unsupported-version error."""
        try:
            yield
        except (AttributeError, TypeError, KeyError) as error:
            raise self._unsupported(f"{type(error).__name__}: {error}") from error


def _has_field(kind: Any, field: str) -> bool:
    """Whether the class or one of its methods names the field."""
    methods = (each for base in kind.__mro__ for each in vars(base).values() if inspect.isfunction(each))
    return hasattr(kind, field) or any(field in each.__code__.co_names for each in methods)
