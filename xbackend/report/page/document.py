"""The HTML file: views and their data, each compressed on its own, inside the template with its assets."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2

from xbackend.report.page.blocks import Data, Inline
from xbackend.report.text import printable
from xbackend.version import __version__

HOME = ""
# The scripts share one scope, and the last one starts the page.
_SCRIPTS = (
    "dom store tips inline syntax pane graph code diff scales marks plot tree timeline blocks filter keys app"
)
# zlib's default makes the page a twentieth smaller, in more than twice the time.
_COMPRESSION = 4
_STYLES = "theme layout blocks code charts profile"


class Payload(NamedTuple):
    """Data as the page holds it, under a name that its content gives."""

    name: str
    text: str


def packed(data: object, stored: Mapping[str, str] = {}) -> Payload:
    """Data that is among the `stored` texts is not compressed again."""
    raw = json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False).encode()
    name = hashlib.sha256(raw).hexdigest()[:12]
    return Payload(name, stored.get(name) or base64.b64encode(zlib.compress(raw, _COMPRESSION)).decode())


class Document:
    def __init__(self, title: str) -> None:
        self.title = title
        self._payloads: dict[str, str] = {}
        self._routes: dict[str, str] = {}

    def embed(self, data: object) -> str:
        """Store data in the page, and return its name there. Equal data is stored once."""
        return self.embed_packed(packed(data, self._payloads))

    def embed_packed(self, payload: Payload) -> str:
        self._payloads[payload.name] = payload.text
        return payload.name

    def share(self, block: Data | None) -> Data | None:
        """A stand-in for a block that many views show."""
        return block and {"type": "shared", "payload": self.embed(block)}

    def add_view(
        self,
        route: str,
        title: Inline,
        blocks: Iterable[Data | None],
        about: Inline = "",
        trail: Sequence[Data] = (),
    ) -> None:
        """Add a view.

        `trail` links to those above it; the next and previous keys follow the order of adding.
        """
        view = {"title": title, "about": about, "trail": trail, "blocks": list(filter(None, blocks))}
        self._routes[route] = self.embed(view)

    def html(self) -> str:
        script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS.split())])
        index = self.embed(sorted(self._routes.items(), key=lambda item: item[0] != HOME))
        in_order = dict.fromkeys((self._routes[HOME], index, *self._payloads))
        style = "\n".join(_asset(f"{name}.css") for name in _STYLES.split())
        template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
            _asset("page.html")
        )
        return template.render(
            title=printable(self.title),
            version=__version__,
            script=script,
            script_hash=_policy_hash(script),
            style=style,
            style_hash=_policy_hash(style),
            index=index,
            payloads=[(name, self._payloads[name]) for name in in_order],
        )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _policy_hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
