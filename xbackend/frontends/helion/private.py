"""Every private name of Helion that xbackend uses."""

import importlib.metadata

from xbackend.errors import ToolError
from xbackend.frontends.private_names import PrivateNames

PRIVATE = PrivateNames(
    {
        "call": "helion:Kernel.__call__",
        "key": "helion:Kernel@_key_fn",
        "properties": "helion._compat:DeviceProperties",
    },
    lambda problem: ToolError(
        f"xbackend cannot use Helion {importlib.metadata.version('helion')} ({problem}); "
        "install Helion 1.5 or later, or upgrade xbackend"
    ),
)
