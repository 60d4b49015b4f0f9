"""Widgets that know nothing of the document: they show values and emit edits."""
