"""Models as files that take raw inputs and need no Layerwright. Each is run and compared before it is kept."""

from layerwright.exporting.computation import ExportError
from layerwright.exporting.formats import FORMATS, Format, formats_for
from layerwright.exporting.publishing import Exported, export

__all__ = ["FORMATS", "ExportError", "Exported", "Format", "export", "formats_for"]
