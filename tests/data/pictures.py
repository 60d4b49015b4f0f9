"""Folders of small images."""

import zlib

import numpy as np
from PIL import Image


def write_stripes(folder, name, count=1, upright=True, size=(8, 8), mode="L", suffix="png"):
    """Noisy stripes, which differ from those of any other name."""
    random = np.random.default_rng(zlib.crc32(f"{folder.name}/{name}".encode()))
    (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        across = np.indices(size[::-1])[int(upright)] / size[not upright]
        shade = 128 + 90 * np.sin(4 * np.pi * across) + random.normal(0, 12, across.shape)
        image = Image.fromarray(shade.clip(0, 255).astype(np.uint8))
        image = Image.fromarray(np.asarray(image).astype(np.uint16) * 257) if mode == "I;16" else image.convert(mode)
        image.save(folder / name / f"{mode[0]}{len(mode)}-{number}.{suffix}")
    return folder


def write_classes(folder, count=20, names=("upright", "level"), **options):
    for index, name in enumerate(names):
        write_stripes(folder, name, count, index % 2 == 0, **options)
    return folder
