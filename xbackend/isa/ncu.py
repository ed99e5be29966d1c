"""SASS from the source page of Nsight Compute, as CSV or as a fixed-width table."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xbackend.isa.instruction import Function
from xbackend.isa.sass_draft import Draft
from xbackend.isa.sass_operation import decode
from xbackend.isa.text import source_position

HEADER = re.compile(r'(?:^|["\s,;])Address"?[ \t,;]++"?Source\b', re.MULTILINE)
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_RULER = re.compile(r"-{2,}+(?: -++)++\s*")
_UNNAMED = "(unnamed)"


@dataclass
class _Table:
    name: str
    # Address to text and source line. A page that is ordered by source line repeats instructions.
    rows: dict[int, tuple[str, str | None]] = field(default_factory=dict)
    unparsed: list[str] = field(default_factory=list)

    def function(self) -> Function:
        draft = Draft(self.name, None)
        draft.unparsed += self.unparsed
        for address, (text, draft.source) in sorted(self.rows.items()):
            draft.add(text, address)
        return draft.finish()


def parse_source_page(lines: Iterable[str]) -> Iterator[Function]:
    tables = [_Table(_UNNAMED)]
    by_name: dict[str, _Table] = {}
    table, file, source = tables[0], "", None
    column = last_address = None
    has_lines = False
    for cells, is_continued in _rows(lines):
        first, second = [cell.strip() for cell in (*cells, "", "")[:2]]
        if first == "Kernel Name" or (first == "Function Name" and second not in by_name):
            table = by_name[second] = _Table(second)
            tables.append(table)
        elif first == "Function Name":
            table = by_name[second]
        elif first in ("File Path", "File Name"):
            file = second
        elif "Address" in (headings := [cell.strip() for cell in cells]):
            column, last_address, source = headings.index("Address"), None, None
            has_lines = headings[:column].count("Source") > 0
        elif column is not None and len(cells) > column + 1:
            if has_lines and first.isdecimal():
                source = source_position(file, first)
            if _ADDRESS.fullmatch(address := cells[column].strip()):
                last_address = int(address, 16)
                table.rows.setdefault(last_address, (cells[column + 1].lstrip(), source))
            elif is_continued and not address and last_address in table.rows and last_address is not None:
                text, where = table.rows[last_address]
                table.rows[last_address] = (text + cells[column + 1][: 400 - len(text)], where)
            elif address not in ("", "-", "...") and not (has_lines and first) and decode(cells[column + 1]):
                table.unparsed.append(cells[column + 1].strip())
    return (table.function() for table in tables if table.rows)


def _rows(lines: Iterable[str]) -> Iterator[tuple[list[str], bool]]:
    """Each line's cells, and whether it may hold the wrapped end of the line before."""
    columns: list[slice] = []
    for line in lines:
        if _RULER.fullmatch(line):
            columns = [slice(*dashes.span()) for dashes in re.finditer("-+", line)][:8]
        elif columns and (title := re.match(r"(Kernel Name|Function Name|File Path)\s+(.*)", line)):
            yield [title[1], title[2]], False
        elif columns:
            yield [line[column] for column in columns], not line[columns[0]].strip()
        elif separator := re.match(r'(?:"[^"]*+"|[^",;\t]*+)([,;\t])', line):
            # Line by line: Nsight Compute does not escape the quotes in source text.
            try:
                yield next(csv.reader([line], delimiter=separator[1])), False
            except csv.Error:
                continue
