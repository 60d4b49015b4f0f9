"""Options that take one name or several."""

from collections.abc import Sequence

Names = str | Sequence[str] | None


def names_of(names: Names) -> list[str]:
    return [] if names is None else [str(names)] if isinstance(names, str | int) else list(map(str, names))
