"""The command line: parse, call the public API, print."""

from xbackend.cli.app import main

__all__ = ["main"]
