"""The parts of the tasks on tables: the starter network, cautions about the data, and outliers."""
