"""Makes each successive file operation of a save fail, or be the last thing that the process does."""

import errno
import itertools
import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from layerwright.core.errors import FileError

_OPERATIONS = [(Path, name) for name in ("open", "mkdir", "replace", "rename", "unlink")] + [(os, "fsync")]


@contextmanager
def before_each_operation(action):
    def watched(operation):
        def call(*arguments, **keywords):
            action()
            return operation(*arguments, **keywords)

        return call

    patches = [mock.patch.object(owner, name, watched(getattr(owner, name))) for owner, name in _OPERATIONS]
    for patch in patches:
        patch.start()
    try:
        yield
    finally:
        for patch in patches:
            patch.stop()


def interrupted_saves(folder, save_into):
    """Yields copies of `folder` as a kill before each operation would leave them, and as a failure of each does."""
    killed = []

    def snapshot():
        killed.append(shutil.copytree(working, f"{folder}-killed-{len(killed)}"))

    working = Path(shutil.copytree(folder, f"{folder}-whole"))
    save = save_into(working)
    with before_each_operation(snapshot):
        save()
    yield from map(Path, killed)
    yield working
    for failing, code in itertools.product(range(len(killed)), (errno.ENOSPC, errno.EACCES)):

        def fail(done=itertools.count(), failing=failing, code=code):  # noqa: B008
            if next(done) == failing:
                raise OSError(code, os.strerror(code))

        working = Path(shutil.copytree(folder, f"{folder}-failed-{failing}-{code}"))
        save = save_into(working)
        with suppress(FileError), before_each_operation(fail):
            save()
        yield working
