"""What fetching instructions costs. The nearest caches keep short code, even from one launch to the next."""

from typing import Any

import numpy as np

from xbackend.model.card import Constants

# By the instructions that a launch runs, the factor on the card's cost of a first fetch.
_FIRST = (1024, 2048, 6144, 8192), (0.2, 1, 1.3, 4.5)
# The same by the instructions in steady use, for each later fetch; and the share that no other warp hides.
_LATER, _UNHIDDEN = ((1900, 4096), (0, 1.3)), 0.3


def first_fetch(instructions: int, card: Constants) -> float:
    return card.first_fetch * float(np.interp(instructions, *_FIRST))


def hold_back_by_fetches(steps: Any, executions: np.ndarray, card: Constants) -> None:
    """Code that outgrows the multiprocessor's cache is fetched again on each way through it."""
    hot = executions.sum() ** 2 / (executions @ executions)
    wait = card.first_fetch * np.interp(hot, *_LATER)
    steps["stall"] = np.maximum(steps["stall"], 1 + wait)
    steps["issue"] = np.maximum(steps["issue"], 1 + wait * _UNHIDDEN)
