"""Writing files so that a crash leaves the old or the new one whole, and reading versioned JSON documents."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from layerwright.core.errors import FileError

PathLike = str | os.PathLike[str]

MAX_JSON_BYTES = 64 * 2**20


def reading(path: PathLike) -> AbstractContextManager[None]:
    return _explaining(f"Can't read {path}")


def writing(path: PathLike) -> AbstractContextManager[None]:
    return _explaining(f"Can't write {path}")


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    """Turns the system's error into one for users."""
    try:
        yield
    except OSError as error:
        raise FileError(f"{failure}: {error.strerror or error}.") from error


def sha256_of(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a temporary path beside `path`, which takes its place once written and synced."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
            _sync_folder(target.parent)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    # Windows and some network file systems can't sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_document(path: PathLike, format_name: str, version: int, content: dict[str, Any]) -> None:
    document = {"format": format_name, "version": version, **content}
    encoded = (json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
    if len(encoded) > MAX_JSON_BYTES:
        raise FileError(f"Can't write {path}: it would be above the limit of {MAX_JSON_BYTES // 2**20} MiB.")
    with replacing(path) as temporary:
        temporary.write_bytes(encoded)


def read_document(path: PathLike, format_name: str, version: int) -> dict[str, Any]:
    """The content of a document of this format, in `version` or an older one."""
    try:
        with reading(path):
            if Path(path).stat().st_size > MAX_JSON_BYTES:
                raise FileError(f"{path} is above the limit of {MAX_JSON_BYTES // 2**20} MiB for a {format_name} file.")
            document = json.loads(Path(path).read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FileError(f"{path} is damaged, or isn't a {format_name} file: {error}.") from None
    if not isinstance(document, dict) or document.pop("format", None) != format_name:
        raise FileError(f"{path} isn't a {format_name} file.")
    found = document.pop("version", None)
    if not isinstance(found, int) or found < 1:
        raise FileError(f"{path} is damaged: it has no format version.")
    if found > version:
        raise FileError(f"{path} has format version {found}; this Layerwright reads up to {version}. Upgrade it.")
    return document
