"""Say in words at which settings of a sweep something happens."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from xbackend.model.arch import arch_number
from xbackend.model.runs.key import CellKey, Value, format_settings

ARCH = "architecture"


@dataclass(frozen=True)
class Sweep:
    """One variant's cells, arranged as one line for each axis, all through a central cell."""

    keys: Sequence[CellKey]
    centre: CellKey
    # For each axis, the cells that differ from the centre in it alone, and the centre, in rising order.
    lines: Mapping[str, Sequence[CellKey]]
    # The slugs of cells that tell nothing, such as one that did not compile. Even the centre may be one.
    blank: Collection[str]

    @classmethod
    def of(cls, keys: Sequence[CellKey], blank: Collection[str] = ()) -> "Sweep":
        """Arrange cells around the one with the most common settings; among equals, the first in the plan."""
        tally = Counter(setting for key in keys for setting in _settings(key).items())
        centre = max(
            keys, key=lambda key: (not key.changed_options, sum(tally[s] for s in _settings(key).items()))
        )
        lines: dict[str, list[CellKey]] = {}
        for key in keys:
            if len(axes := list(_changed_settings(key, centre))) == 1:
                lines.setdefault(axes[0], [centre]).append(key)
        ordered = {
            axis: sorted(lines[axis], key=lambda key: _rank(key, axis))
            for axis in _settings(centre)
            if axis in lines
        }
        return cls(keys, centre, ordered, blank)

    def in_order(self) -> list[CellKey]:
        """The cells along each line in turn, then those that lie on no line."""
        ordered = (*(key for line in self.lines.values() for key in line), *self.keys)
        return self._known({key.slug: key for key in ordered}.values())

    def _known(self, keys: Iterable[CellKey]) -> list[CellKey]:
        return [key for key in keys if key.slug not in self.blank]

    def axes_that_change(self, marked: Collection[str]) -> tuple[str, ...]:
        """The axes along which some cells are marked and some are not. `marked` holds slugs."""
        return tuple(
            axis
            for axis, line in self.lines.items()
            if len({key.slug in marked for key in self._known(line)}) > 1
        )

    def where(self, marked: Collection[str]) -> tuple[str, ...]:
        """Phrases that locate the marked cells, such as `from n=8` or `on sm_90`."""
        if all(key.slug in marked for key in self._known(self.keys)):
            return ("in every cell",)
        at_centre = self.centre.slug in marked
        phrases = [
            phrase
            for axis, line in self.lines.items()
            if axis not in self._options and (phrase := self._along(axis, line, marked))
        ]
        options = [
            key for axis in self._options for key in self._known(self.lines[axis]) if key is not self.centre
        ]
        # If the centre is marked, name the options that are not.
        if others := [format_settings(k.changed_options) for k in options if (k.slug in marked) != at_centre]:
            phrases.append(f"{'but not with' if at_centre else 'with'} {', '.join(others)}")
        if at_centre and all(phrase.startswith("but") for phrase in phrases):
            phrases.insert(0, "with the default options" if others else "at the centre of the sweep")
        return (*phrases, *self._off_the_lines(marked))

    @property
    def _options(self) -> list[str]:
        return [axis for axis in self.lines if axis != ARCH and axis not in self.centre.parameters]

    def _along(self, axis: str, line: Sequence[CellKey], marked: Collection[str]) -> str | None:
        values = [_settings(key)[axis] for key in line]
        hit = [value for key, value in zip(line, values, strict=True) if key.slug in marked]
        if not hit:
            return None
        if axis == ARCH:
            return f"on every {ARCH}" if hit == values else f"on {', '.join(map(str, hit))}"
        if hit == values:
            return f"at every {axis}"
        if (
            not isinstance(hit[0], str | bool)
            and len(hit) > 1
            and hit in (values[-len(hit) :], values[: len(hit)])
        ):
            return f"from {axis}={hit[0]}" if hit[-1] == values[-1] else f"up to {axis}={hit[-1]}"
        return f"at {axis}={', '.join(map(str, hit))}"

    def _off_the_lines(self, marked: Collection[str]) -> Iterator[str]:
        """A phrase for combinations that differ from the centre, though none of their settings does alone."""
        at_centre = self.centre.slug in marked
        offsets = [
            _changed_settings(k, self.centre)
            for k in self._known(self.keys)
            if (k.slug in marked) != at_centre
        ]
        alone = {setting for each in offsets if len(each) == 1 for setting in each.items()}
        joint = sorted(
            (each for each in offsets if len(each) > 1 and alone.isdisjoint(each.items())), key=len
        )
        if joint:
            noun = "combinations" if len(joint) > 2 else "combination"
            more = f" and {len(joint) - 1} more {noun}" if len(joint) > 1 else ""
            yield f"{'but not with' if at_centre else 'with'} {format_settings(joint[0])} together{more}"


def _settings(key: CellKey) -> dict[str, Value]:
    return {**key.parameters, ARCH: key.arch, **key.values}


def _changed_settings(key: CellKey, centre: CellKey) -> dict[str, Value]:
    home = _settings(centre)
    return {axis: value for axis, value in _settings(key).items() if home.get(axis) != value}


def _rank(key: CellKey, axis: str) -> float:
    """The cell's sort key along an axis. Text values all rank alike, and so keep the plan's order."""
    value = arch_number(key.arch) if axis == ARCH else _settings(key)[axis]
    return 0 if isinstance(value, str) else value
