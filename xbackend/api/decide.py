"""Which frontend should a probe be written in, and how?"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.console import RenderableType

from xbackend.analysis.grades.decision import centres_and_rivals, choices_of, forms_of
from xbackend.api.runs import Run
from xbackend.api.sweep import (
    DEFAULT_TIMEOUT,
    Folder,
    Names,
    RunOptions,
    Settings,
    backend_names,
    names,
    select,
    sweep,
)
from xbackend.errors import UsageError, unknown_choice
from xbackend.model.frontend import backends as manifests
from xbackend.model.frontend import frontends, is_frontend
from xbackend.model.options import changed
from xbackend.model.runs.decision import Choice, Form
from xbackend.model.runs.key import format_settings
from xbackend.model.typed import spelled_as
from xbackend.pipeline.execute import Progress
from xbackend.pipeline.plan import MOST_CELLS
from xbackend.pipeline.trials import all_combinations, one_axis_at_a_time
from xbackend.report.runs.side_by_side import SideBySide, side_by_side
from xbackend.report.terminal.decision import render_decision
from xbackend.report.terminal.display import Displayed
from xbackend.suite.loader import Suite
from xbackend.toolchain.steering import steering


@dataclass(frozen=True, repr=False)
class Decision(Displayed):
    """Each variant in each frontend on six criteria, each frontend's cheapest, and the cells behind them."""

    forms: tuple[Form, ...]
    choices: tuple[Choice, ...]
    run: Run

    @property
    def side_by_side(self) -> tuple[SideBySide, ...]:
        """The backends' plain and tuned forms, for each environment that has several backends."""
        return tuple(side_by_side(self.run.records))

    def renderables(self) -> Iterable[RenderableType]:
        return render_decision(self.forms, self.choices, self.run.records)

    def __repr__(self) -> str:
        return f"Decision({', '.join(f'{each.backend}: {each.by_default}' for each in self.choices)})"


def decide(
    probe: str,
    *,
    backends: Names = (),
    variants: Names = (),
    archs: Names = (),
    settings: Settings | None = None,
    full: bool = False,
    pythons: Folder | Sequence[Folder] = (),
    suite: Folder | None = None,
    out: Folder | None = None,
    gpu: bool | str = True,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
    resume: bool = False,
    max_cells: int = MOST_CELLS,
    scheduler: str | None = None,
    simulate: bool = True,
) -> Decision:
    """Sweep a probe's lengths, the compiler options and the architectures, and weigh each way of writing it.

    It changes one thing at a time, or with `full` tries every combination. It needs no GPU: each form's
    central cell is verified in the simulator and gets a predicted time. With a GPU, it verifies and times all
    the cells that it can. The other arguments are those of `run`.
    """
    opened = Suite.open(suite)
    probe = spelled_as(probe, opened.probe_names())
    # This refuses a group's name, which the plan would take.
    forms_named = [each.name for each in opened.probe(probe).variants]
    if (given := names(variants)) and not any(spelled_as(each, forms_named) in forms_named for each in given):
        raise unknown_choice("variant", given[0], forms_named)
    named = backend_names(backends)
    for backend in named:
        if not is_frontend(backend):
            raise unknown_choice("frontend", backend, frontends())
    for backend in named or frontends():
        if forced := changed(manifests()[backend].imposed_options(os.environ)):
            raise UsageError(
                f"decide starts from the default options, and {' or '.join(steering(os.environ))} sets "
                f"{format_settings(forced)} for {backend}; unset that, and use --set"
            )
    wanted = select([probe], named, variants, archs, settings, True, max_cells, gpu)
    options = RunOptions(
        suite, out, gpu, jobs, timeout, progress, resume, pythons, scheduler, simulate=simulate, predict=True
    )
    run = Run(*sweep(wanted, options, all_combinations if full else one_axis_at_a_time, centres_and_rivals))
    forms = forms_of(run.records)
    return Decision(tuple(forms), tuple(choices_of(forms)), run)
