"""Install examples/ptx_frontend into a folder, as a package that xbackend knows nothing of."""

import shutil
import tomllib

from tests.helpers import ROOT

PROJECT = ROOT / "examples/ptx_frontend"


def install(folder):
    """What an installer leaves there: the package, and its metadata with the entry points."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    shutil.copytree(PROJECT / "xbackend_ptx", folder / "xbackend_ptx")
    (metadata := folder / f"xbackend_ptx-{project['version']}.dist-info").mkdir()
    (metadata / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
    )
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {place}\n" for name, place in entries.items())
            for group, entries in project["entry-points"].items()
        )
    )
    return folder
