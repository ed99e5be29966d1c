"""Names for a run's environments, which its keys know only by a hash."""

from collections.abc import Iterable, Sequence

from xbackend.model.record import Record


def environment_names(records: Iterable[Record], first: Sequence[str] = ("triton",)) -> dict[str, str]:
    """Just enough versions to tell each from the others, starting with `first`. A sole one needs no name."""
    facts = {
        each.key.environment: {**each.versions, "on": each.device.name if each.device else "no GPU"}
        for each in records
    }
    names = {}
    for environment, own in facts.items():
        others, told = [other for name, other in facts.items() if name != environment], []
        for name in (each for each in dict.fromkeys((*first, "torch", *own)) if each in own):
            if any(other.get(name) != own[name] for other in others):
                told.append(f"{name} {own[name]}")
                others = [other for other in others if other.get(name) == own[name]]
        names[environment] = ", ".join(told + [f"environment {environment}"] * bool(others))
    return names
