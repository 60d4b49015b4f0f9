"""Models from Hugging Face or a folder, as ordinary graphs with their weights."""

from layerwright.pretrained.facts import ImageFacts, TextFacts
from layerwright.pretrained.hub import NotDownloaded, anchored
from layerwright.pretrained.opening import Pretrained, download, open_pretrained

__all__ = ["ImageFacts", "NotDownloaded", "Pretrained", "TextFacts", "anchored", "download", "open_pretrained"]
