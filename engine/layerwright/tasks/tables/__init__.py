"""The parts of the tasks on tables: the starter network, and cautions about the data."""
