"""Run as a program: saves over copies of a folder, each in a process that is killed at one more file operation."""

import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import layerwright as lw
from tests.model.faults import before_each_operation


def kill_at(operation):
    done = count()
    return lambda: next(done) == operation and os.kill(os.getpid(), signal.SIGKILL)


def main(old, new_model, copies):
    model = lw.load(new_model, device="cpu")
    for operation in count():
        folder = Path(shutil.copytree(old, Path(copies) / str(operation)))
        project = lw.Project.open(folder / "houses.lwproj").replace(seed=1)
        if os.fork() == 0:
            with before_each_operation(kill_at(operation)):
                model.save(folder / "model", overwrite=True)
                project.save()
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
