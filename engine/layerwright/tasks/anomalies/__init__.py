"""The parts of anomaly detection: how strange a row is, where the threshold lies, and the scores."""
