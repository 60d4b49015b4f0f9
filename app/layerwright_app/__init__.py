"""The Layerwright window."""
