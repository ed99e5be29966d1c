"""Where in a sweep something happens, in words."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from xbackend.model.arch import arch_number
from xbackend.model.runs.key import CellKey, Value, format_settings

ARCH = "architecture"


@dataclass(frozen=True)
class Sweep:
    """One variant's cells, as lines that run through their centre."""

    keys: Sequence[CellKey]
    centre: CellKey
    # For each axis, the cells that differ from the centre in it alone, and the centre, in rising order.
    lines: Mapping[str, Sequence[CellKey]]
    # The slugs of cells that tell nothing, such as one that did not compile. Even the centre may be one.
    blank: Collection[str]

    @classmethod
    def of(cls, keys: Sequence[CellKey], blank: Collection[str] = ()) -> "Sweep":
        """The centre has the most usual values; among equals, the first in the plan."""
        tally = Counter(setting for key in keys for setting in _place(key).items())
        centre = max(
            keys, key=lambda key: (not key.changed_options, sum(tally[s] for s in _place(key).items()))
        )
        lines: dict[str, list[CellKey]] = {}
        for key in keys:
            if len(axes := list(_offset(key, centre))) == 1:
                lines.setdefault(axes[0], [centre]).append(key)
        ordered = {
            axis: sorted(lines[axis], key=lambda key: _rank(key, axis))
            for axis in _place(centre)
            if axis in lines
        }
        return cls(keys, centre, ordered, blank)

    def in_order(self) -> list[CellKey]:
        """Along each line in turn, then those that lie on none."""
        ordered = (*(key for line in self.lines.values() for key in line), *self.keys)
        return self._known({key.slug: key for key in ordered}.values())

    def _known(self, keys: Iterable[CellKey]) -> list[CellKey]:
        return [key for key in keys if key.slug not in self.blank]

    def axes_that_change(self, marked: Collection[str]) -> tuple[str, ...]:
        """Those along which some cells are marked and some are not. Cells are marked by slug."""
        return tuple(
            axis
            for axis, line in self.lines.items()
            if len({key.slug in marked for key in self._known(line)}) > 1
        )

    def where(self, marked: Collection[str]) -> tuple[str, ...]:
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
        # Beside a marked centre, the news is what is not marked.
        if others := [format_settings(k.changed_options) for k in options if (k.slug in marked) != at_centre]:
            phrases.append(f"{'but not ' * at_centre}with {', '.join(others)}")
        if at_centre and not any(not phrase.startswith("but") for phrase in phrases):
            phrases.insert(0, "with the default options" if others else "at the centre of the sweep")
        return (*phrases, *self._off_the_lines(marked))

    @property
    def _options(self) -> list[str]:
        return [axis for axis in self.lines if axis != ARCH and axis not in self.centre.parameters]

    def _along(self, axis: str, line: Sequence[CellKey], marked: Collection[str]) -> str | None:
        values = [_place(key)[axis] for key in line]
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
        """Combinations that differ from the centre, though none of their settings does so alone."""
        at_centre = self.centre.slug in marked
        offsets = [_offset(k, self.centre) for k in self._known(self.keys) if (k.slug in marked) != at_centre]
        alone = {setting for each in offsets if len(each) == 1 for setting in each.items()}
        joint = sorted(
            (each for each in offsets if len(each) > 1 and alone.isdisjoint(each.items())), key=len
        )
        if joint:
            more = f" and {len(joint) - 1} more combination{'s' * (len(joint) > 2)}" * (len(joint) > 1)
            yield f"{'but not ' * at_centre}with {format_settings(joint[0])} together{more}"


def _place(key: CellKey) -> dict[str, Value]:
    return {**key.parameters, ARCH: key.arch, **key.values}


def _offset(key: CellKey, centre: CellKey) -> dict[str, Value]:
    home = _place(centre)
    return {axis: value for axis, value in _place(key).items() if home.get(axis) != value}


def _rank(key: CellKey, axis: str) -> float:
    """Text keeps the order of the plan."""
    value = arch_number(key.arch) if axis == ARCH else _place(key)[axis]
    return 0 if isinstance(value, str) else value
