"""Shapes, properties, settings, errors and files: what every other part builds on."""
