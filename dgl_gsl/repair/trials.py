"""The graphs that different rules make of one round's evidence, and how each does on validation."""

from dataclasses import dataclass, field

from torch import Tensor

from dgl_gsl.repair.belief import BelievedGraph
from dgl_gsl.repair.proxy import KnownLabels, Proxy
from dgl_gsl.repair.rules import Rule, RuledPairs


@dataclass(frozen=True, eq=False)
class Trials:
    """`log_ratios` are the observed pairs', and the `clues` are what a proxy spreads."""

    ruled: RuledPairs
    log_ratios: Tensor
    clues: Tensor
    labels: KnownLabels | None
    _proxies: dict[Rule, Proxy] = field(default_factory=dict, init=False)

    def graph(self, rule: Rule, trust: Tensor | None = None) -> BelievedGraph:
        return self.ruled.under(rule, self.log_ratios, trust)

    def proxy(self, rule: Rule) -> Proxy:
        """Each rule's is fitted once."""
        if rule not in self._proxies:
            self._proxies[rule] = self.proxy_on(self.graph(rule))
        return self._proxies[rule]

    def proxy_on(self, graph: BelievedGraph) -> Proxy:
        assert self.labels is not None
        return Proxy(graph.smooth(self.clues), self.labels)

    def error(self, rule: Rule) -> float:
        return float(self.proxy(rule).errors.sum())

    def errors(self, rule: Rule, trust: Tensor | None = None) -> Tensor:
        """At each validation node, with the observed pairs' weights times their `trust`."""
        if trust is None or bool((trust == 1).all()):
            return self.proxy(rule).errors
        return self.proxy_on(self.graph(rule, trust)).errors
