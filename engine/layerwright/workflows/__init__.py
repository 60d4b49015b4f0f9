"""Whole jobs, as the window, the command line and scripts all do them.

A session with a project, from file to predictions:

    table = read_table("houses.csv")                 # layerwright.data; .rows(), .notes, .options
    project = Project.from_table(table)              # guesses columns, target, task, network and settings
    summaries = [summarise(table, column) for column in project.columns]
    project = project.with_column(table, "id", role="ignore").with_targets(table, ["price"])
    project = project.replace(graph=project.graph.with_properties("dense_1", units=32))
    project.review(table)                            # notes, and whatever stands in the way of training
    project.save("houses.lwproj")
    run = project.run(on_progress=print)             # a Run: history, scores, folder
    run.evaluation.views                             # charts and tables, to draw
    run.model().predict("new.csv").save("predicted.csv")

Projects, runs and evaluations are small and can be pickled. Tables, models and predictions stay in their process.
"""

from layerwright.workflows.importing import import_model
from layerwright.workflows.one_step import train
from layerwright.workflows.precisions import Comparison, compare_precisions
from layerwright.workflows.project import DataFile, Project, Review
from layerwright.workflows.project_file import PROJECT_SUFFIX, ProjectConflict
from layerwright.workflows.report import write_report
from layerwright.workflows.runs import Run, list_runs, move_runs
from layerwright.workflows.searching import Search, search

__all__ = [
    "PROJECT_SUFFIX",
    "Comparison",
    "DataFile",
    "Project",
    "ProjectConflict",
    "Review",
    "Run",
    "Search",
    "compare_precisions",
    "import_model",
    "list_runs",
    "move_runs",
    "search",
    "train",
    "write_report",
]
