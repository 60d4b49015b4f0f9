"""Where a pretrained model's files are: in a folder, or in Hugging Face's cache. Only `fetch` uses the network."""

import re
from collections.abc import Sequence
from pathlib import Path

from layerwright.core.errors import FileError
from layerwright.core.files import reading
from layerwright.network.folder import DOCUMENT
from layerwright.pretrained.config import Config

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
DESCRIPTIONS = (
    CONFIG,
    INDEX,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)
"""All the files that are read besides the weights."""

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.)", re.ASCII)
_FILE_SUFFIXES = (".safetensors", ".json", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".onnx", ".h5", ".zip")


class NotDownloaded(FileError):
    """A model that is named, and isn't on this computer."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.source = source

    def __str__(self) -> str:
        return (
            f"{self.source} isn't a folder here, and hasn't been downloaded. "
            f"To get it from Hugging Face, run: layerwright download {self.source}"
        )


def is_hub_name(source: str) -> bool:
    """Whether this is `owner/model` and can't be a path, not even a mistyped one in a folder that exists."""
    with reading(source):
        named = bool(_NAME.fullmatch(source)) and not source.lower().endswith(_FILE_SUFFIXES)
        return named and not Path(source).parent.is_dir()


def anchored(source: str) -> str:
    """The same model from any working folder: a folder by its full path, and anything else as it is."""
    with reading(source):
        return str(Path(source).resolve()) if source and Path(source).exists() else source


def locate(source: str) -> Path:
    """The folder with the model's config.json."""
    if is_hub_name(source):
        return _cached(source)
    path = Path(source).expanduser()
    with reading(source):
        folder = path.parent if path.is_file() and path.name in (CONFIG, WEIGHTS, INDEX, DOCUMENT) else path
        if not source or not folder.exists():
            raise FileError(_no_folder(source))
        if (folder / DOCUMENT).is_file() and not (folder / CONFIG).is_file():
            origin = Config.read(folder / DOCUMENT).part("preprocessing").get("pretrained", str, "")
            anew = f"To fine-tune the original, use --pretrained {origin} (pretrained=). " if origin else ""
            raise FileError(
                f"{source} is already a Layerwright model. {anew}"
                "To go on with its own weights, task and classes, use --from (from_model=)."
            )
        if not (folder / CONFIG).is_file():
            raise FileError(f"{source} isn't a pretrained model, which is a folder with {CONFIG} and {WEIGHTS}.")
    return folder


def _no_folder(source: str) -> str:
    if _NAME.fullmatch(source) and not source.lower().endswith(_FILE_SUFFIXES):
        return (
            f"There is no folder {source}. As {Path(source).parent} is a folder here, it wasn't looked for on "
            "Hugging Face; for that, run from another folder."
        )
    return f"There is no folder {source}. A model on Hugging Face is named as owner/model."


def _cached(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=list(DESCRIPTIONS), local_files_only=True))
    except (OSError, ValueError):
        raise NotDownloaded(name) from None
    if not (folder / CONFIG).is_file():
        raise NotDownloaded(name)
    return folder


def fetch(name: str, files: Sequence[str]) -> Path:
    """Brings those of these files that the model has into the cache, and returns their folder."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except GatedRepoError:
        raise FileError(f"{name} is gated. Accept its terms on Hugging Face, then set HF_TOKEN.") from None
    except RepositoryNotFoundError:
        raise FileError(f"There is no folder {name}, and Hugging Face has no public model of that name.") from None
    except Exception as error:  # the client's HTTP library, and with it the errors, change from version to version
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise FileError(f"There is no folder {name}, and it can't be downloaded from Hugging Face: {cause}.") from None
