"""ResNets as timm saves them."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from layerwright.core.errors import FileError
from layerwright.layers import BatchNorm, Conv2d, Dense, GlobalAveragePool, MaxPool2d, ResidualBlock, Scaling
from layerwright.pretrained.blueprint import FEATURES, Blueprint
from layerwright.pretrained.config import Config, Count, Positive
from layerwright.pretrained.facts import ImageFacts

_ARCHITECTURES = {
    # The blocks of each stage, and the width of the first stage's bottleneck if it has one.
    "resnet18": ((2, 2, 2, 2), 0),
    "resnet34": ((3, 4, 6, 3), 0),
    "resnet26": ((2, 2, 2, 2), 64),
    "resnet50": ((3, 4, 6, 3), 64),
    "resnet101": ((3, 4, 23, 3), 64),
    "resnet152": ((3, 8, 36, 3), 64),
    "wide_resnet50_2": ((3, 4, 6, 3), 128),
    "wide_resnet101_2": ((3, 4, 23, 3), 128),
}
_STEM = 64
_MOST_CLASSES = 1_000_000


def resnet(config: Config) -> Blueprint:
    depths, bottleneck = _ARCHITECTURES[config.choice("architecture", *_ARCHITECTURES)]
    config.choice("global_pool", "avg")
    config.choice("model_args", None, {})
    facts = _image_facts(config)
    plan = Blueprint("resnet", "image_classification", (*facts.size, 3), facts, r".*\.num_batches_tracked")

    def take(name: str, convolution: str, norm: str) -> None:
        plan.take(f"{name}.weight", f"{convolution}.weight", partial(np.transpose, axes=(2, 3, 1, 0)))
        plan.take_norm(f"{name}_norm", norm)
        plan.take(f"{name}_norm.mean", f"{norm}.running_mean")
        plan.take(f"{name}_norm.variance", f"{norm}.running_var")

    plan.layers["scaling"] = Scaling(centre=facts.mean, spread=facts.deviation)
    plan.layers["stem"] = Conv2d(filters=_STEM, kernel=(7,), stride=(2,), margin=(3,), bias=False)
    plan.layers["stem_norm"] = BatchNorm(activation="relu")
    plan.layers["stem_pool"] = MaxPool2d(size=(3,), stride=(2,), margin=(1,))
    take("stem", "conv1", "bn1")
    for stage, depth in enumerate(depths):
        block = ResidualBlock(filters=_STEM << stage)
        if bottleneck:
            block = block.replace(filters=4 * block.filters, bottleneck=bottleneck << stage)
        for index in range(depth):
            label, key = f"stage{stage + 1}_block{index + 1}", f"layer{stage + 1}.{index}"
            plan.layers[label] = block.replace(stride=2) if stage and not index else block
            for number, part in enumerate(["first", "second", "third"][: 3 if bottleneck else 2], 1):
                take(f"{label}.{part}", f"{key}.conv{number}", f"{key}.bn{number}")
            if not index and (stage or bottleneck):
                take(f"{label}.shortcut", f"{key}.downsample.0", f"{key}.downsample.1")
    plan.layers[FEATURES] = GlobalAveragePool()
    if facts.labels:
        plan.layers["classifier"] = Dense(units=len(facts.labels))
        plan.take_linear("classifier", "fc")
    return plan


def _image_facts(config: Config) -> ImageFacts:
    # Older files have no such part, and hold its keys themselves.
    images = config.part("pretrained_cfg") if "pretrained_cfg" in config.values else config
    images.choice("crop_mode", "center")
    channels, height, width = images.get("input_size", tuple[Count, Count, Count], (3, 224, 224))
    if channels != 3:
        raise FileError(f"{config.path}: Layerwright supports an input_size with 3 channels, not {channels}.")
    classes = config.get("num_classes", Annotated[int, Field(ge=0, le=_MOST_CLASSES)], 1000)
    labels = config.get("label_names", list[str] | dict[int, str], {})
    names = dict(enumerate(labels)) if isinstance(labels, list) else labels
    return ImageFacts(
        size=(height, width),
        crop=images.get("crop_pct", Annotated[float, Field(ge=0.1, le=1)], 0.875),
        mean=images.get("mean", tuple[float, float, float], (0.485, 0.456, 0.406)),
        deviation=images.get("std", tuple[Positive, Positive, Positive], (0.229, 0.224, 0.225)),
        interpolation=images.choice("interpolation", "bilinear", "bicubic"),
        labels=tuple(names.get(index, str(index)) for index in range(classes)),
    )
