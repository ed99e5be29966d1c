"""Results that print well in a terminal and in a notebook."""

import html
import io
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console, RenderableType

_WIDTH = 120
_PAGE = '<pre style="font-family: monospace; line-height: 1.25; overflow-x: auto">{code}</pre>'


class Displayed:
    def renderables(self) -> Iterable[RenderableType]:
        raise NotImplementedError

    def listings(self) -> Iterable[tuple[str, str]]:
        """Titles and code, which a notebook shows folded."""
        return ()

    def _recorded(self) -> Console:
        console = Console(file=io.StringIO(), record=True, width=_WIDTH, highlight=False, force_jupyter=False)
        for renderable in self.renderables():
            console.print(renderable)
        return console

    def __str__(self) -> str:
        return "\n".join(line.rstrip() for line in self._recorded().export_text().splitlines())

    def __rich_console__(self, *_: Any) -> Iterator[RenderableType]:
        yield from self.renderables()

    def _repr_html_(self) -> str:
        folded = (
            f"<details><summary>{html.escape(title)}</summary>{_PAGE.format(code=html.escape(code))}</details>"
            for title, code in self.listings()
        )
        return self._recorded().export_html(inline_styles=True, code_format=_PAGE) + "".join(folded)
