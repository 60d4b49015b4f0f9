"""The process that trains and uses models, so that the window never waits and outlives a crash there."""
