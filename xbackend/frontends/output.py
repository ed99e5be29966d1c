"""Collect what compilers print."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Captured:
    text: str = ""


@contextmanager
def captured_output() -> Iterator[Captured]:
    """Capture the standard output of this process and its children. An exception gets it as a note."""
    captured = Captured()
    sys.stdout.flush()
    saved = os.dup(1)
    with tempfile.TemporaryFile() as sink, open(sink.fileno(), "w", closefd=False, buffering=1) as stream:
        os.dup2(sink.fileno(), 1)
        previous, sys.stdout = sys.stdout, stream
        try:
            try:
                yield captured
            finally:
                stream.flush()
                sys.stdout = previous
                os.dup2(saved, 1)
                os.close(saved)
                sink.seek(0)
                captured.text = sink.read().decode(errors="replace")
        except Exception as error:
            if captured.text.strip():
                error.add_note(captured.text)
            raise
