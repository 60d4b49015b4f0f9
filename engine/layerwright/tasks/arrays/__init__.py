"""The parts of the generic task: its variables and its starter network."""
