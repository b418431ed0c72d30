"""Gradient-boosted trees on `Problem.table()`, by LightGBM.

    prediction = link(start + Σₜ treeₜ(row))

Each round adds one tree for each output, by a Newton step. Under every task's link the gradient is
prediction − label, so one booster serves classes, tags and numbers, and skips unknown entries.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.errors import RunFolderError
from dgl_gsl.evaluation.metrics import log_loss, rmse
from dgl_gsl.tasks import Categorical
from dgl_gsl.training.checkpoints import Tensors
from dgl_gsl.training.direct import Direct
from dgl_gsl.training.problem import Problem
from dgl_gsl.training.progress import Epoch

_ROWS_AT_A_TIME = 1 << 16
_CELLS_A_THREAD = 500_000
# Random cuts do better on validation. But LightGBM's never part a column's two greatest values,
# which may be all that counts.
_FULL_SEARCH_EVERY = 4
_FIXED = {
    "objective": "none",
    "metric": "None",
    "verbosity": -1,
    "max_bin": 127,
    # With these two, the trees do not depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
}


class Trees(Direct):
    """`options` are LightGBM's. The model is its text, as bytes, with a checksum."""

    def __init__(self, problem: Problem, options: Mapping[str, Any]) -> None:
        super().__init__(problem)
        self.options, self._lengths = options, list[int]()
        self._booster: Any = None
        self._is_categorical = isinstance(problem.task, Categorical)
        # Of two classes, the first has the logit 0.
        self._mirrored = int(problem.task.is_exclusive and problem.num_classes == 2)

    def rounds(self) -> Iterator[Epoch]:
        import lightgbm  # slow to import

        problem, validation = self.problem, self.problem.validation
        labels = problem.labels[problem.train_nodes].cpu()
        targets = problem.task.as_rows(labels, problem.num_classes).double()
        known = ~labels.isnan().reshape(len(labels), -1)
        start, scale = self._origin = self._start_and_scale(targets, known)
        all_rows, train_rows = problem.table()
        options = {**_FIXED, **self.options, "num_threads": _threads_for(train_rows)}
        options["num_class"] = width = problem.num_classes - self._mirrored
        data = lightgbm.Dataset(_as_array(train_rows), np.zeros(len(labels)), params=options)
        held_out = _as_array(all_rows[validation.nodes.long()])
        del all_rows, train_rows
        validation = replace(validation, nodes=torch.arange(len(held_out)))
        sums = {"train": np.zeros((len(labels), width)), "val": np.zeros((len(held_out), width))}

        def keep_sums(values: np.ndarray, part: lightgbm.Dataset) -> list[Any]:
            sums["train" if part is data else "val"] = values.reshape(-1, width).copy()
            return []

        def slopes(*_: Any) -> tuple[np.ndarray, np.ndarray]:
            curvature = fitted * (1 - fitted) if self._is_categorical else torch.ones_like(fitted)
            both = (fitted - targets) / scale, curvature.clamp(min=1e-12)
            first, second = ((x * known)[:, self._mirrored :].float().squeeze(1) for x in both)
            return first.numpy(), second.numpy()

        booster = None
        if any(data.construct().feature_num_bin(x) > 1 for x in range(held_out.shape[1])):
            booster = self._booster = lightgbm.Booster(options, data)
            if len(held_out):
                part = data.create_valid(held_out, np.zeros(len(held_out)), params=options)
                booster.add_valid(part, "val")
        fitted = self._link(sums["train"], start, scale)
        for number in count(1):
            if booster is not None:
                if options["extra_trees"] and number % _FULL_SEARCH_EVERY < 2:
                    booster.reset_parameter({"extra_trees": number % _FULL_SEARCH_EVERY != 0})
                booster.update(fobj=slopes)
                booster.eval_train(keep_sums)
                booster.eval_valid(keep_sums)
                self._lengths.append(booster.current_iteration())  # a round may find no split
            fitted = self._link(sums["train"], start, scale)
            loss = (log_loss if self._is_categorical else rmse)(fitted, labels) or 0.0
            scores = validation.adjusted_score(self._link(sums["val"], start, scale).float())
            yield Epoch(number, loss, *scores, validation.lower_is_better)
            if booster is None:
                return

    def merit(self, epoch: Epoch) -> float:
        """The log loss is less noisy than a count of hits. Unrounded, it can fall for ever."""
        return round(epoch.score.log_likelihood, 4) if self._is_categorical else epoch.score.metric

    def at_round(self, number: int) -> Tensors:
        booster, self._booster = self._booster, None
        text = (
            ""
            if booster is None
            else booster.model_to_string(num_iteration=self._lengths[number - 1])
        )
        text = text.partition("\nparameters:")[0]  # those name the machine's threads
        lines = (line.partition("=") for line in text.splitlines())
        return {
            "text": torch.from_numpy(np.frombuffer(text.encode(), np.uint8).copy()),
            "checksum": torch.tensor(zlib.crc32(text.encode())),
            "learned": torch.tensor(sum(int(x) for name, _, x in lines if name == "num_leaves")),
            **dict(zip(("start", "scale"), self._origin, strict=True)),
        }

    def predict(self, final: bool) -> Tensor:
        import lightgbm

        rows, text = self.problem.table()[0], self.model["text"].numpy().tobytes()
        if zlib.crc32(text) != self.model["checksum"]:  # LightGBM's parser can end the process
            raise RunFolderError("The stored trees are damaged. Delete the run to train again.")
        start, scale = self.model["start"], self.model["scale"]
        booster = lightgbm.Booster(model_str=text.decode()) if text else None
        out, threads = torch.empty(len(rows), len(start)), _threads_for(rows)
        for part in chunks(len(rows), _ROWS_AT_A_TIME):
            some = _as_array(rows[part])
            sums = np.zeros((len(some), len(start) - self._mirrored))
            if booster is not None:
                sums += np.reshape(
                    booster.predict(some, raw_score=True, num_threads=threads), sums.shape
                )
            out[part] = self._link(sums, start, scale)
        return out

    def _start_and_scale(self, targets: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The best constant, and the unit in which the trees count."""
        total, seen = targets.sum(dim=0), known.sum(dim=0)
        if self._is_categorical:
            shares = (total + 0.5) / (seen + 1)
            start = shares.log() if self.problem.task.is_exclusive else shares.logit()
            return start, torch.ones_like(start)
        mean = total / seen.clamp(min=1)
        deviation = (((targets - mean) * known).square().sum(dim=0) / seen.clamp(min=1)).sqrt()
        return mean, torch.where(deviation > 0, deviation, 1)

    def _link(self, sums: np.ndarray, start: Tensor, scale: Tensor) -> Tensor:
        outputs = start + scale * F.pad(torch.from_numpy(sums), (self._mirrored, 0))
        return self.problem.task.link(outputs) if self._is_categorical else outputs


def _threads_for(rows: Tensor) -> int:
    """On a small table, threads mostly wait for each other."""
    return min(torch.get_num_threads(), rows.numel() // _CELLS_A_THREAD + 1)


def _as_array(rows: Tensor) -> np.ndarray:
    return np.ascontiguousarray(rows.detach().cpu().float())
