"""From a run to its row of scores."""

from dataclasses import replace

from dgl_gsl.pipeline import Evaluate, Pipeline, State
from dgl_gsl.pipeline.problems import validation_of
from dgl_gsl.training import Fit
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row


def score(run: Run, folders: Folders) -> Row:
    return scores_of(trained(run, run.load(folders)))


def trained(run: Run, state: State) -> State:
    return Pipeline(run.train(), Evaluate())(state)


def scores_of(state: State) -> Row:
    scores = state.scores
    return {
        "validation": scores["val_score"],
        "test": scores["test_score"],
        "calibration_error": scores["test"].get("calibration_error"),
        "coverage": scores["test"].get("coverage"),
        "note": state.dataset.note,
    }


def mixture(run: Run, folders: Folders) -> Row:
    """`auto`, and the test score of each member that it did not drop."""
    state = trained(run, run.load(folders))
    fit, validation, row = state.fit, validation_of(state.dataset, state.split), scores_of(state)
    for name, predictions in state.members.items():
        alone = replace(state, fit=Fit.of(predictions, validation, fit.history, fit.best))
        row[name] = Evaluate()(alone).test_score
    return row


def without_features(run: Run, folders: Folders) -> Row:
    """The data's features are thrown away, so the result is real even if they are stand-ins."""
    state = run.load(folders)
    bare = replace(state.dataset, features=None, note=None)
    return scores_of(trained(run, replace(state, dataset=bare)))
