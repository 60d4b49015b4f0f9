"""A pretrained model as a Layerwright model, as `lw.import_model` and `layerwright import` make it."""

from layerwright.core.files import PathLike
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.network.folder import check_destination
from layerwright.pretrained import download
from layerwright.pretrained.opening import weight_format
from layerwright.tasks import find_task


def import_model(
    source: PathLike, *, precision: str = "auto", out: PathLike | None = None, overwrite: bool = False
) -> Model:
    """The model in a folder, or the one of this name on Hugging Face, which is downloaded.

    `precision` is the format of its weights: by default the files' own. In any but fp32 the model is compact, for
    prediction only. With `out` it is saved there.
    """
    weight_format(precision)
    if out is not None:
        check_destination(out, overwrite)
    pretrained = download(source)
    task = find_task(pretrained.task)
    preprocessing = task.imported(pretrained)
    model = Model(pretrained.network(precision), task, preprocessing)
    log_notes([*pretrained.notes, *model.network.storage.notes])
    if out is not None:
        model.save(out, overwrite)
    return model
