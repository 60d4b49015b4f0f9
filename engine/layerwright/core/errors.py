"""Errors that bad input causes. Their messages are written for users and are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class LayerwrightError(ValueError):
    """Something that the user can put right; the message says what."""


class PropertyError(LayerwrightError):
    """An unknown property, or a value that it doesn't allow."""


class GraphError(LayerwrightError):
    """Layers that don't fit together."""


class DataError(LayerwrightError):
    """Data that can't be read, or doesn't suit the network."""


class FileError(LayerwrightError):
    """A model, project or output file that can't be read or written."""


class DeviceError(LayerwrightError):
    """A device or precision that can't be had, or too little memory."""


def unknown_name(what: str, name: object, allowed: Iterable[str]) -> str:
    """A message for a wrong name, with the nearest and the allowed ones."""
    names = list(allowed)
    nearest = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:60]) + (f" and {len(names) - 60} more" if len(names) > 60 else "")
    return f"Unknown {what} {name!r}.{hint} Allowed: {listed or 'none'}."
