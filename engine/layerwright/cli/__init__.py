"""The `layerwright` command."""

from layerwright.cli.entry import main

__all__ = ["main"]
