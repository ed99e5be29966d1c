"""Numbers and names as people type them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from xbackend.errors import UsageError

_POWER = re.compile(r"(\d{1,2}) ?(\^|\*\*|<<) ?(\d{1,2}) ?([+-] ?\d{1,18})?")
_DECIMAL = re.compile(r"[+-]?(?:\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})(?:e[+-]?\d{1,2})?", re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+", re.ASCII)
# Three digits with a leading zero can only be a group of thousands.
_INNER_GROUP = re.compile(r"0\d\d")


def whole_number(given: object) -> int | None:
    """The integer in 1000000, 1_000_000, 1,000,000, 1e6, 2^20+1, 2**20, 1<<20 or 0x100000; or None."""
    text = str(given).strip().lower()
    if power := _POWER.fullmatch(text):
        base, exponent = int(power[1]), int(power[3])
        offset = int((power[4] or "0").replace(" ", ""))
        return int(base << exponent if power[2] == "<<" else base**exponent) + offset
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    text = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    if _DECIMAL.fullmatch(text) and (number := Decimal(text.replace("_", ""))) == int(number):
        return int(number)
    return None


def listed_values(name: str, text: str) -> list[str]:
    """The values between commas; or one number, if the commas can only be its thousands separators."""
    values = [each.strip() for each in text.split(",")]
    joined, is_grouped = "".join(values), bool(_THOUSANDS.fullmatch(text.strip()))
    if is_grouped and _INNER_GROUP.search(" ".join(values[1:])):
        # 1,000,100,000 may be two numbers.
        if not re.search(r",000,[1-9]\d\d,0", text):
            return [joined]
    elif is_grouped:
        numbers, whole = list(map(int, values)), int(joined)
        is_in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
        # Lists are in order, or of round numbers. Sizes are often powers of two.
        if whole & (whole - 1) and (is_in_order or all(each % 8 == 0 for each in numbers)):
            return values
    elif not any(map(_INNER_GROUP.fullmatch, values[1:])):
        return values
    apart = ",".join(f"{name}={each}" for each in values)
    example = f"{name}={joined} for one value, or {apart} for several" if is_grouped else f"{name}=1000,1e6"
    raise UsageError(
        f"{name}={text} is ambiguous: a comma separates values, and here it may separate thousands; "
        f"write {example}"
    )


def spelled_as(given: str, valid: Iterable[object]) -> str:
    """The one valid name that differs from `given` only in case or dashes; or else `given` itself."""
    names = set(map(str, valid))
    alike = [name for name in names if _folded(name) == _folded(given)]
    return alike[0] if given not in names and len(alike) == 1 else given


def _folded(name: str) -> str:
    return name.strip().casefold().replace("-", "_")
