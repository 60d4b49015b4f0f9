"""The parts of forecasting: what is fitted to a series, and its windows."""
