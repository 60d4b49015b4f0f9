"""Searching for a better network, training settings or choice of inputs, by trials that are scored on validation rows.

    found = search(project, trials=40, vary=["width=0.5..2", "optimizer.rate=1e-4..1e-2"])
    project = found.adopt(project)

A proposer looks at the trials so far and names the next; a pool trains it in another process, here or on a cluster.
Proposers keep no state of their own, so a search goes on from its files alone.
"""

from layerwright.workflows.searching.record import Search, list_searches
from layerwright.workflows.searching.running import search
from layerwright.workflows.searching.settings import SearchSettings
from layerwright.workflows.searching.trials import Trial

__all__ = ["Search", "SearchSettings", "Trial", "list_searches", "search"]
