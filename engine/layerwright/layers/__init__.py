"""Layers. Each states only its forward pass, in terms of `layerwright.ops`."""

from layerwright.layers.attention import Attention, SwiGlu
from layerwright.layers.base import Layer, WeightedLayer, register_layer
from layerwright.layers.basic import Activation, Dense, Dropout, Input
from layerwright.layers.blocks import ResidualBlock, TransformerBlock
from layerwright.layers.convolution import Conv1d, Conv2d, Upsample
from layerwright.layers.detection import Detection, NonMaxSuppression
from layerwright.layers.embedding import Embedding, Masking
from layerwright.layers.normalisation import BatchNorm, LayerNorm, RmsNorm
from layerwright.layers.pooling import (
    AveragePool1d,
    AveragePool2d,
    FirstStep,
    GlobalAveragePool,
    GlobalMaxPool,
    LastStep,
    MaxPool1d,
    MaxPool2d,
)
from layerwright.layers.recurrent import Gru, Lstm, Rnn
from layerwright.layers.scaling import Clamp, Scaling, Unscaling
from layerwright.layers.scope import Scope
from layerwright.layers.shaping import Add, Average, Concatenate, Flatten, Multiply, Permute, Reshape, Split
from layerwright.layers.tabular import Periodic

__all__ = [
    "Activation",
    "Add",
    "Attention",
    "Average",
    "AveragePool1d",
    "AveragePool2d",
    "BatchNorm",
    "Clamp",
    "Concatenate",
    "Conv1d",
    "Conv2d",
    "Dense",
    "Detection",
    "Dropout",
    "Embedding",
    "FirstStep",
    "Flatten",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "Gru",
    "Input",
    "LastStep",
    "Layer",
    "LayerNorm",
    "Lstm",
    "Masking",
    "MaxPool1d",
    "MaxPool2d",
    "Multiply",
    "NonMaxSuppression",
    "Periodic",
    "Permute",
    "Reshape",
    "ResidualBlock",
    "RmsNorm",
    "Rnn",
    "Scaling",
    "Scope",
    "Split",
    "SwiGlu",
    "TransformerBlock",
    "Unscaling",
    "Upsample",
    "WeightedLayer",
    "register_layer",
]
