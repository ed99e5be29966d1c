"""What a hazard is worth, in words, and the one line into which the minor ones are folded."""

from collections.abc import Iterable

from xbackend.analysis.hazards import NARROW
from xbackend.analysis.hazards.alignment import UNALIGNED
from xbackend.model.code.verdict import MINOR_SHARE, Hazard, largest_first
from xbackend.report.predicted import roughly

# From this share on, a factor says more than a percentage.
_LARGE_SHARE = 0.5


def major(hazards: Iterable[Hazard]) -> list[Hazard]:
    """The hazards that are shown in full, the largest first. A known cause stands for its effect."""
    shown = [each for each in largest_first(hazards) if not each.is_minor]
    explained = next((each.addresses for each in shown if each.rule == UNALIGNED), None)
    return [each for each in shown if not (explained and each.rule == NARROW and each.addresses <= explained)]


def major_rules(hazards: Iterable[Hazard]) -> list[str]:
    return list(dict.fromkeys(each.rule for each in major(hazards)))


def first_source(hazard: Hazard) -> str:
    return next((site.source for site in hazard.sites if site.source), "")


def price_text(hazard: Hazard) -> str:
    """Empty for a hazard of an earlier release's record, or for one that costs no time."""
    if hazard.saves_us is not None and hazard.share is not None:
        saving = f"{roughly(hazard.saves_us)} us, {_percent(hazard.share)} of the time"
        return f"mending it saves {saving}{_factor(hazard.share)}"
    why = f"not priced, since {hazard.why_unpriced}" if hazard.why_unpriced else ""
    weight = "" if hazard.weight is None else f"about {_percent(hazard.weight)} of the work, by loop depth"
    return "; ".join(filter(None, (weight, why)))


def worth_text(hazard: Hazard) -> str:
    """As `price_text`, but a clause that follows the hazard's name."""
    if hazard.saves_us is None or hazard.share is None:
        return price_text(hazard)
    return f"which would save {roughly(hazard.saves_us)} us ({_percent(hazard.share)}{_factor(hazard.share)})"


def _factor(share: float) -> str:
    return f", or {float(f'{1 / (1 - share):.2g}'):g}x faster" if _LARGE_SHARE <= share < 1 else ""


def tagged(hazard: Hazard) -> str:
    """Its rule, and the share that it saves if it has a price."""
    return hazard.rule if hazard.share is None else f"{hazard.rule} ~{_percent(hazard.share)}"


def _percent(share: float) -> str:
    return f"{min(share, 0.99):.0%}"


def minor_text(hazards: Iterable[Hazard]) -> str:
    """The minor hazards, each with its first source line. Empty if there is none."""
    minor = [each for each in largest_first(hazards) if each.is_minor]
    places = ((each.rule, first_source(each)) for each in minor)
    return folded((f"{rule} ({source})" if source else rule for rule, source in places), minor)


def folded(names: Iterable[str], minor: Iterable[Hazard]) -> str:
    names = list(dict.fromkeys(names))
    measures = {
        "of the work, by loop depth" if each.share is None else "of the predicted time" for each in minor
    }
    each = " each" if len(names) > 1 else ""
    return (
        f"{', '.join(names)}: under {MINOR_SHARE:.0%}{each} {' or '.join(sorted(measures))}" if names else ""
    )
