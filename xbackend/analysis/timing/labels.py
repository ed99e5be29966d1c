"""One spelling for the names of Nsight Compute's metrics and columns."""

import unicodedata
from functools import lru_cache


@lru_cache(maxsize=8192)
def label(name: str) -> str:
    """The name in lower case, with single spaces in place of underscores and other white space."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()
