"""What torch.compile does while a program runs: its compiles, its graph breaks and its kernels' launches."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from types import CodeType
from typing import Any

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.callers import StackLine, caller_from
from xbackend.frontends.inductor.private_recording import (
    generated_launch,
    optimizer_step_code,
    uncompiled,
    wrapped_once_loaded,
)
from xbackend.model.steps.timeline import Call, Caller, Cause, Interruption, Phase
from xbackend.recording.callers import Asker
from xbackend.recording.labels import Labels, label_node, with_places_in_key
from xbackend.recording.log import MarkedInterruption
from xbackend.recording.notebook import Notebook
from xbackend.recording.values import tensors_in, whole_traffic

# A function that Dynamo compiles, by its file and name. Each stretch after a break has a name of its own.
_Compiled = tuple[str, str]


class CompiledCode:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook, self._labels = notebook, Labels()
        self._reasons: list[str] = []
        self._launches = ExitStack()
        self._compiling: _Compiled = ("", "")
        # For each break: its place, and the functions that end at it.
        self._breaks: dict[tuple[str, str | None], tuple[Caller, set[_Compiled]]] = {}
        # How many calls had been made, and the mark, when each function's graph last launched something.
        self._ends: dict[_Compiled, tuple[int, int]] = {}

    def watch(self, stack: ExitStack) -> None:
        wrappers: dict[str, Callable[..., Any]] = {
            "compile_frame": self._compile_frame,
            "compile_graph": self._compile_graph,
            "recompile_reasons": self._recompile_reasons,
            "graph_break": self._graph_break,
            "generate_node": label_node,
            "cache_key": with_places_in_key,
        }
        for name, wrapper in wrappers.items():
            stack.enter_context(wrapped_once_loaded(name, wrapper))
        stack.callback(self._launches.close)
        self.watch_launches(True)

    def watch_launches(self, is_on: bool) -> None:
        """Even a wrapper that only passes each launch on would slow a timed step."""
        self._launches.close()
        if is_on:
            self._launches.enter_context(wrapped_once_loaded("run_generated", self._run_generated))

    def caller_of(self, asker: Asker) -> Caller:
        """The place that generated code came from, or the asker's own if no such code is running."""
        label = self._labels.at(*asker.stack.generated) if asker.stack.generated else None
        return label.within(asker.caller) if label else asker.caller

    def note_run(self, asker: Asker) -> None:
        if asker.stack.generated and asker.stack.lines and asker.phase is Phase.FORWARD:
            line = asker.stack.lines[0]
            self._ends[line.file, line.function] = len(self._notebook.calls), self._notebook.last_mark

    def note_breaks(self, since: int) -> None:
        """Note each graph break that the calls from `since` on went through. Dynamo tells of it only once."""
        now = len(self._notebook.calls), self._notebook.last_mark
        for (reason, _), (caller, functions) in self._breaks.items():
            # A function that breaks before its first operation has no graph that could be seen to run.
            position, mark = max([self._ends[each] for each in functions if each in self._ends] or [now])
            if position > since:
                noted = Interruption(
                    Cause.GRAPH_BREAK, position, Call("graph break", caller=caller), reason=reason
                )
                self._notebook.interruptions.append(MarkedInterruption(noted, mark, mark))

    @uncompiled
    def _compile_frame(self, run: Callable[..., Any], code: CodeType, /, *args: Any, **keywords: Any) -> Any:
        self._compiling, self._reasons = (code.co_filename, code.co_name), []
        with self._notebook.interrupted(Cause.COMPILING, code.co_name, self._reasons):
            return run(code, *args, **keywords)

    @uncompiled
    def _compile_graph(self, run: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """A backward graph is compiled when it is first needed, outside Dynamo."""
        with self._notebook.interrupted(Cause.COMPILING, "backward"):
            return run(*args, **keywords)

    @uncompiled
    def _recompile_reasons(self, find: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        reasons = find(*args, **keywords)
        if not keywords.get("skip_logging"):
            # Each starts with the number of a compile, and may end with a comment or a stack.
            first = (reasons or [""])[0].partition("\n")[0].partition("  # ")[0]
            reason = first.partition(": ")[2] if first[:1].isdigit() else first
            # A text that the program was given may be a secret.
            self._reasons.append(re.sub(r"""(?<=== ).*['"].*""", "'...'", reason))
        return reasons

    @uncompiled
    def _graph_break(self, log: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        with private.reading_internals():
            reason, inner = private.break_of(
                **dict(zip(("reason", "exc"), args[2:], strict=False)), **keywords
            )
        outer = reversed(self._notebook.callers.look().lines)
        caller = caller_from([*outer, *map(StackLine._make, inner)])
        key = reason, caller.library_source or caller.source
        # torch's optimizers break the graph on purpose.
        if not (inner and inner[-1][0] == optimizer_step_code().co_filename):
            self._breaks.setdefault(key, (caller, set()))[1].add(self._compiling)
        log(*args, **keywords)

    @uncompiled
    def _run_generated(self, run: Callable[..., Any], autotuner: Any, /, *args: Any, **keywords: Any) -> Any:
        notebook = self._notebook
        if not notebook.is_listening:
            return run(autotuner, *args, **keywords)
        first, result = notebook.mark(), run(autotuner, *args, **keywords)
        asker = notebook.callers.asker()
        name, *sides = generated_launch(autotuner, args)
        read, written = map(tensors_in, sides)
        label = self._labels.at(*asker.stack.generated) if asker.stack.generated else None
        call = Call(
            name,
            tuple(map(notebook.values.of, args)),
            notebook.values.outputs(written),
            self.caller_of(asker),
            asker.phase,
            asker.parent,
            is_compiled=True,
            traffic=label.traffic if label and label.traffic else whole_traffic(read, written),
        )
        notebook.add_call(call, asker, first)
        return result
