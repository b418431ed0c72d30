"""How `auto` is trained: each member in turn, then their weights, then the columns alone.

A member trains as it would alone with that seed, but on VGCN's inputs and repair.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import dgl
import torch

from dgl_gsl._runtime import workers
from dgl_gsl.pipeline.models.base import Settings
from dgl_gsl.pipeline.models.baselines import MlpSettings
from dgl_gsl.pipeline.models.residual import FEW_LABELS
from dgl_gsl.pipeline.trials import Trained, Trials
from dgl_gsl.training import Checkpoints, Fit, Problem
from dgl_gsl.training.mixture import Mixture, mixture_weights


def train_mixture(
    members: Mapping[str, Settings],
    problem_for: Callable[[Settings, Checkpoints], Problem],
    trials: Trials,
    checkpoints: Checkpoints,
) -> Trained:
    """Its history is that of the heaviest member, and its audit VGCN's."""
    done: dict[str, Trained] = {}
    for name, settings in members.items():
        own = checkpoints.within(name)
        leader = max((x.fit for x in done.values()), key=lambda x: x.best.score, default=None)
        done[name] = trials.named(name).best(settings, problem_for(settings, own), own, leader)
    first = next(iter(done.values()))
    validation = first.problem.validation
    fits = {name: x.fit for name, x in done.items() if not x.is_dropped}
    nodes = validation.nodes.long().cpu()
    held_out = [validation.with_noise(fit.probabilities[nodes]) for fit in fits.values()]
    found = workers.from_first(
        lambda: mixture_weights(held_out, validation.labels.cpu(), first.problem.task)
    )
    weights = dict.fromkeys(done, 0.0) | dict(zip(fits, found, strict=True))
    kept = {name: x.objective for name, x in done.items() if weights[name] or name == "vgcn"}
    mixture = Mixture(kept, weights, {name: fit.finish for name, fit in fits.items()})
    heaviest = fits[max(fits, key=weights.__getitem__)]
    resumed = sum(x.resumed for x in done.values())
    raw = mixture.of({name: fit.raw for name, fit in fits.items()})
    fit = Fit.of(raw, validation, heaviest.history, heaviest.best, resumed)

    chosen: dict[str, Any] = {
        "members": ",".join(done),
        "mixture": {name: _row(x, weights[name]) for name, x in done.items()},
    }
    if sizes := [x.problem.batch_size for x in done.values() if x.problem.batch_size]:
        chosen["batch_size"] = min(sizes)
    if fit.class_factors:
        chosen["class_factors"] = fit.class_factors
    if "trees" in members:
        given = members["trees"], first.problem, trials.named("columns alone,")
        if (score := _score_of_columns(*given, checkpoints.within("columns"))) is not None:
            chosen["columns_alone"] = score
    predictions = {name: fit.probabilities for name, fit in fits.items()}
    return Trained(mixture, first.problem, fit, chosen, first.audit, resumed, members=predictions)


def _row(member: Trained, weight: float) -> dict[str, Any]:
    return {
        "val_score": member.fit.best.val_score,
        "weight": weight,
        "dropped": member.is_dropped,
        "temperature": member.fit.finish.temperature,
        "chosen": member.chosen,
    }


def _score_of_columns(
    trees: Settings, problem: Problem, trials: Trials, checkpoints: Checkpoints
) -> float | None:
    """On validation, of trees that never see the graph; or with few labels an MLP, if better."""
    validation, count = problem.validation, len(problem.train_nodes)
    has_no_columns = problem.derived and problem.evidence is None
    if has_no_columns or len(validation.nodes) == 0 or problem.graph.num_edges() == 0:
        return None
    all_rows, train_rows = problem.table(with_graph=False)
    if all_rows.shape[1] == 0:
        return None
    models, device = {"trees": trees}, torch.device("cpu")
    if count <= FEW_LABELS:
        models["mlp"] = MlpSettings(**trees.model_dump(include={"epochs"}, exclude_none=True))
        device = trials.device
    held_out = validation.nodes.long().cpu()
    rows = torch.cat([train_rows.cpu(), all_rows[held_out].cpu()])
    alone = Problem(
        dgl.graph(([], []), num_nodes=len(rows)),
        rows.to(device),
        problem.labels[torch.cat([problem.train_nodes.cpu(), held_out])].to(device),
        torch.arange(count, device=device),
        problem.num_classes,
        replace(validation, nodes=torch.arange(count, len(rows))),
    )
    fits = (trials.named(k).best(x, alone, checkpoints.within(k)).fit for k, x in models.items())
    return max((fit.best for fit in fits), key=lambda epoch: epoch.score).val_score
