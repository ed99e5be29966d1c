"""Start a probe of your own, and run it. Needs no GPU: python examples/new_probe.py

The same from a shell: xbackend new affine --suite suite; xbackend run --suite suite
"""

import tempfile
from pathlib import Path

import xbackend

with tempfile.TemporaryDirectory() as folder:
    for path in xbackend.new("affine", suite=folder):
        print(path.relative_to(folder))
    print(xbackend.run(suite=folder, out=Path(folder, "run")))
