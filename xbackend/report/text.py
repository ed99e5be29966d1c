"""Small pieces of wording, and users' text kept as text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from xbackend.model.code.verdict import Grade

# A label and its text.
Row = tuple[str, Text]
# Control characters, and those that reorder text on the screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_GRADE_STYLES = {
    Grade.STABLE: "green",
    Grade.LOCALLY_STABLE: "cyan",
    Grade.TRANSFORMED: "yellow",
    Grade.UNKNOWN: "magenta",
    Grade.LOST: "red",
}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: object, style: str = "") -> Text:
    """The text as it is: rich's markup is not interpreted, and terminal escape codes are made visible."""
    return Text(printable(str(text)), style=style)


def graded(grade: Grade) -> Text:
    return Text(grade.value, style=_GRADE_STYLES[grade])


def microseconds(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def figure(value: float) -> str:
    """Three significant digits, and more for a large number in place of an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def size(number: int) -> str:
    for unit, bytes_in_it in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if number >= bytes_in_it:
            return f"{number / bytes_in_it:.1f} {unit}".replace(".0 ", " ")
    return f"{number} B"


def dimensions(sizes: Sequence[int]) -> str:
    """A grid or block, without its trailing ones."""
    return re.sub(r"(x1)+$", "", "x".join(map(str, sizes)))


def table_of(*headings: str, numbers: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        is_number = heading in numbers
        table.add_column(
            plain(heading), justify="right" if is_number else "left", overflow="fold", no_wrap=is_number
        )
    return table


def one_row(text: Text) -> Text:
    """The text with each of its lines cut at a terminal's edge, since wrapped code is hard to read."""
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x"


def span(values: Iterable[float], spell: Callable[[float], str]) -> str:
    """The least and the greatest, or just one where they read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(spell, ordered[:1] + ordered[-1:])))


def without_figures(text: str) -> str:
    return re.sub(r"\b(?:0x[\da-f]+|R?\d[\d.,]*)", "", text)


def listed(given: Iterable[str]) -> str:
    items = list(given)
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def tallied(counts: Counter[str], most: int | None = None) -> str:
    """As `spill in 3 and uncoalesced in 1`. The counts are left out for a sole name, or if all are 1."""
    is_telling = len(counts) > 1 and max(counts.values()) > 1
    named = [f"{name} in {number:,}" if is_telling else name for name, number in counts.most_common(most)]
    others = len(counts) - len(named)
    return listed([*named, *([f"{others} more"] if others else [])])


def short_places(places: Iterable[str]) -> Iterator[str]:
    """Each `file:line`, but as `:line` where the one before it is in the same file."""
    before = ""
    for place in places:
        file, _, line = place.rpartition(":")
        yield f":{line}" if file and file == before else place
        before = file


def hanging(label: Text, body: RenderableType) -> Table:
    """A layout in which `body` wraps beside `label`, not under it."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(label, body)
    return grid


def title_line(title: str, about: str) -> Text:
    return Text.assemble(plain(title, "bold"), plain(f"  {about}", "dim"))


def bullets(sentences: Iterable[str]) -> Iterator[Table]:
    return (hanging(Text("-"), plain(each)) for each in sentences)


def grid(rows: Iterable[Row]) -> Table:
    """Labelled rows for a terminal."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(plain(f"  {label}"), text)
    return table
