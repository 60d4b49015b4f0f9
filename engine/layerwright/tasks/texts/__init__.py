"""The parts of the tasks on text: tokens, samples, baselines and scores."""
