"""Reads a graph by its well-supported links alone, since fakes vouch for each other.

A link's support is the log density ratio of its surroundings to those of a random pair. The
likeness of its two ends is left out, as an attacker can choose it. Candidates stand in for the
links that go, so a node with none left leans on the nodes that have its features.
"""

from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from dgl_gsl.repair.belief import Belief
from dgl_gsl.repair.evidence import fit_log_density_ratio, thinned
from dgl_gsl.repair.node_doubt import SUPPORTED, Doubt, Reading, doubt_of
from dgl_gsl.repair.pair_features import Columns, Queries
from dgl_gsl.repair.proxy import KnownLabels, Proxy
from dgl_gsl.repair.rules import Rule
from dgl_gsl.repair.trials import Trials

_SCEPTICAL = Rule(cut=SUPPORTED, level=-1.25)
_LIKENESS_COLUMNS = 2


@dataclass(frozen=True)
class Sceptic:
    """The methods take the standardised `rows` of a round's pair features."""

    trials: Trials
    labels: KnownLabels
    columns: Columns

    def belief(self, rows: Queries[Tensor]) -> Belief:
        """For one more round, whose features the doubtful links no longer shape."""
        support = self._support(rows).observed
        graph = self.trials.ruled.under(_SCEPTICAL, support)
        proxy = self.trials.proxy_on(graph)
        return Belief(
            graph,
            (-support).sigmoid(),
            lambda kept: proxy.beliefs(graph.smooth(self.trials.clues, kept)),
        )

    def doubt(self, rows: Queries[Tensor], rule: Rule) -> Doubt:
        """Beside the `rule` that validation chose."""
        trials, support = self.trials, self._support(rows)
        smoothed = trials.ruled.under(_SCEPTICAL, support.observed).smooth(trials.clues)
        likeness = Queries(*(x[:, self.columns.feature_cosine] for x in rows))
        return doubt_of(
            trials.ruled.keys[: len(support.observed)],
            Reading(support, likeness, Proxy(smoothed, self.labels).beliefs(smoothed)),
            self.labels,
            partial(trials.errors, rule),
            trials.errors(replace(rule, cut=None)),
        )

    def _support(self, rows: Queries[Tensor]) -> Queries[Tensor]:
        surroundings = slice(_LIKENESS_COLUMNS, self.columns.degrees.start)
        score = fit_log_density_ratio(thinned(rows.observed), rows.random, surroundings)
        return Queries(*map(score, rows))
