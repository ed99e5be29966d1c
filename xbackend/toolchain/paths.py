"""Keep one machine's folder names out of stored code."""

import re

_QUOTED_PATH = re.compile(r'"(?:/[^"\n/]+)+/([^"\n/]+)"')
_DEBUG_DIRECTORY = re.compile(r'directory: "/[^"\n]*"')
# These spell out the build folder byte by byte. Line numbers do not depend on them.
_DEBUG_SECTIONS = re.compile(r"^\s*\.section\s+\.debug_(?:info|abbrev)\s*\{[^}]*\}", re.MULTILINE)


def without_folders(text: str) -> str:
    """PTX, SASS or IR with each absolute path cut to its file name."""
    return _QUOTED_PATH.sub(r'"\1"', _DEBUG_DIRECTORY.sub('directory: "."', _DEBUG_SECTIONS.sub("", text)))
