"""Data that isn't a table on disk, such as a folder of images, listed as one: a row for each sample."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from layerwright.data.options import ReadOptions
from layerwright.data.store import CellStore
from layerwright.data.table import Kind, Table


class Listed(Table):
    """Its reader knows what the columns are. A subclass holds whatever the cells only name."""

    def __init__(
        self,
        path: Path | None,
        cells: Mapping[str, Sequence[str]],
        kinds: Mapping[str, Kind],
        target: str | None,
        options: ReadOptions,
        notes: Iterable[str] = (),
    ) -> None:
        store = CellStore()
        store.load_rows(zip(*cells.values(), strict=True), len(cells))
        columns = {name: index for index, name in enumerate(cells)}
        super().__init__(path, store, columns, options, options, notes, typed=True)
        self.kinds, self.target = kinds, target
