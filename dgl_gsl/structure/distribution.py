"""A posterior over graphs: its support, its KL from the prior, and its graphs."""

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.eager import eager
from dgl_gsl.errors import require_known, require_setting
from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, graph_of
from dgl_gsl.ops.sparse import pair_dots
from dgl_gsl.structure.amortised import AmortisedPosterior
from dgl_gsl.structure.candidates import (
    best_per_node,
    candidate_pool,
    neighbour_lists,
    uniform_pairs,
)
from dgl_gsl.structure.kl import discrete_kl, log_density_ratio, relaxed_kl
from dgl_gsl.structure.posteriors import FreePosterior, SharedPosterior, SmoothPosterior
from dgl_gsl.structure.prior import EdgePrior
from dgl_gsl.structure.sampling import sample_edges
from dgl_gsl.structure.support import Support

_OUTSIDE_DRAWS_PER_NODE = 8
# The relaxed KL pulls on all N² pairs, of which a step samples few, and at full steps that noise
# shakes the graph out of Z. A power of 2 keeps saving and loading exact.
_UNIT_OF_Z = {"discrete": 1.0, "relaxed": 2.0**-7}


class EdgeDistribution(nn.Module):
    """q(A), with one Bernoulli variable for each unordered pair. `VGCN` lists the arguments."""

    def __init__(
        self,
        graph: dgl.DGLGraph,
        feat: Tensor,
        posterior: str = "free",
        *,
        prior: EdgePrior | None = None,
        candidates: int | None = None,
        kl: str = "discrete",
        temperature: float = 0.5,
        prior_temperature: float | None = None,
        rank: int = 128,
        start_logit: float | None = None,
        start_at_prior: bool = True,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_known("posterior", posterior, ("free", "shared", "smooth", "amortised"))
        require_known("kl", kl, ("discrete", "relaxed"))
        self.kl_form = kl
        self.temperature = temperature
        self.prior_temperature = temperature if prior_temperature is None else prior_temperature
        for name in ("temperature", "prior_temperature"):
            require_setting(getattr(self, name) > 0, name, getattr(self, name), "above 0")
        prior = EdgePrior() if prior is None else prior
        require_setting(isinstance(prior, EdgePrior), "prior", prior, "an EdgePrior")
        if candidates is None:
            candidates = prior.default_candidates(graph.num_nodes())
        require_setting(candidates >= 0, "candidates", candidates, "0 or more")
        require_setting(rank >= 1, "rank", rank, "1 or more")

        self.candidates_per_node, self.start_at_prior = candidates, start_at_prior
        self.support = Support(graph, prior, candidates)
        self.posterior: FreePosterior | SharedPosterior | SmoothPosterior | AmortisedPosterior
        if posterior == "free":
            self.posterior = FreePosterior(self.support)
        elif posterior == "shared":
            self.posterior = SharedPosterior()
        elif posterior == "amortised":
            self.posterior = AmortisedPosterior(feat, self.support.expected_graph(), input_dropout)
        else:
            start = self.support.unobserved_logit if start_logit is None else start_logit
            follows_prior = prior.is_per_pair(self.support.keys[self.support.observed])
            self.posterior = SmoothPosterior(
                self.support, rank, start, follows_prior, _UNIT_OF_Z[kl]
            )
        if candidates:
            self._unit_features = l2_normalize(feat.detach().cpu().float())
            self._feature_neighbours = neighbour_pairs(self._unit_features, 2 * candidates)
            observed = self.support.keys[self.support.observed]
            self._observed_graph = neighbour_lists(observed, graph.num_nodes())
        self._start()

    def reset_parameters(self) -> None:
        self.posterior.reset_parameters()
        self.support.replace_candidates(np.empty(0, np.int64))
        self._start()

    def refresh(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Draw a new pool, and keep each node's best candidates of it and the present ones."""
        self._choose_candidates(by_posterior=True, optimizer=optimizer)

    def logits(self, chosen: Tensor | None = None) -> Tensor:
        """logit ρ for each pair of the support, of shape (P,), or for those at `chosen` indices."""
        return self.posterior(self.support, chosen)

    def estimated_kl(self, pairs: int, num_samples: int = 1) -> Tensor:
        """An unbiased estimate of `kl`, from about so many uniform `pairs` of the support.

        A batch's own pairs would not do, since those that join two batches are never in one.
        """
        total = len(self.support.keys)
        if pairs >= total:
            return self.kl(self.logits(), num_samples)
        chosen = torch.randint(total, (pairs,))
        logits = self.logits(chosen)
        inside = self._pair_kl(logits, self.support.prior_logits(logits, chosen), num_samples)
        return total * inside.mean() + self._outside_kl(num_samples, pairs)

    def kl(self, logits: Tensor, num_samples: int = 1) -> Tensor:
        """KL(q ‖ p) over all pairs; the part outside the support is an unbiased estimate."""
        inside = self._pair_kl(logits, self.support.prior_logits(logits), num_samples).sum()
        return inside + self._outside_kl(num_samples)

    def log_density_ratios(self, logits: Tensor, noise: Tensor) -> Tensor:
        """log q − log p of the relaxed samples that `noise` (P, S) gives, of shape (S,).

        No sample holds the pairs outside the support, so they add their KL.
        """
        temperatures = self.temperature, self.prior_temperature
        inside = log_density_ratio(logits, self.support.prior_logits(logits), *temperatures, noise)
        return inside.sum(dim=0) + self._outside_kl(noise.shape[1])

    @torch.no_grad()
    def posterior_graph(self) -> dgl.DGLGraph:
        support = self.support
        observed = torch.from_numpy(support.observed)
        return self._graph(support.keys, probability=self.logits().sigmoid(), observed=observed)

    @torch.no_grad()
    def sample(self, relaxed: bool, generator: torch.Generator | None) -> dgl.DGLGraph:
        temperature = self.temperature if relaxed else None
        weight = sample_edges(self.logits(), 1, temperature, generator)[:, 0].cpu()
        came_up = weight > 0
        return self._graph(self.support.keys[came_up.numpy()], weight=weight[came_up])

    def _start(self) -> None:
        if self.start_at_prior and isinstance(self.posterior, SmoothPosterior):
            self.posterior.add_prior(self.support)
        self._choose_candidates(by_posterior=False)

    def _graph(self, keys: Keys, **pair_data: Tensor) -> dgl.DGLGraph:
        graph = graph_of(keys, self.support.num_nodes, self.support.idtype)
        graph.edata.update({name: values.cpu().repeat(2) for name, values in pair_data.items()})
        return graph

    @eager
    def _outside_kl(self, num_samples: int, draws: int | None = None) -> Tensor | float:
        support = self.support
        if not self.posterior.moves_outside_pairs or support.num_outside == 0:
            return 0.0
        draws = draws or _OUTSIDE_DRAWS_PER_NODE * support.num_nodes
        drawn = uniform_pairs(support.num_nodes, support.sorted_keys, draws, _numpy_generator())
        outside = self.posterior.outside(support, drawn)
        prior_logit = outside.new_full((), support.unobserved_logit)
        return support.num_outside * self._pair_kl(outside, prior_logit, num_samples).mean()

    def _pair_kl(self, logits: Tensor, prior_logits: Tensor, num_samples: int) -> Tensor:
        if self.kl_form == "discrete":
            return discrete_kl(logits, prior_logits)
        temperatures = self.temperature, self.prior_temperature
        return relaxed_kl(logits, prior_logits, *temperatures, num_samples)

    @torch.no_grad()
    def _choose_candidates(
        self, by_posterior: bool, optimizer: torch.optim.Optimizer | None = None
    ) -> None:
        support, k = self.support, self.candidates_per_node
        if k == 0:
            return
        newcomers = self._draw_pool()
        pool = np.append(support.candidate_keys, newcomers)
        criteria = [pair_dots(self._unit_features, pool)]
        if by_posterior:  # np.lexsort's last criterion leads, and similarity breaks its ties
            present = self.logits()[len(support.fixed_keys) :]
            criteria.append(torch.cat([present, self.posterior.outside(support, newcomers)]))
        order = np.lexsort([-criterion.cpu().double().numpy() for criterion in criteria])
        changed = support.replace_candidates(best_per_node(pool[order], k))
        self.posterior.forget(changed, optimizer)

    def _draw_pool(self) -> Keys:
        """Uniform pairs alone almost never hit a missing edge, so likelier ones join them."""
        support, k, rng = self.support, self.candidates_per_node, _numpy_generator()
        uniform = uniform_pairs(support.num_nodes, support.sorted_keys, k * support.num_nodes, rng)
        others = [uniform, self._feature_neighbours]
        return candidate_pool(self._observed_graph, 2 * k, others, support.sorted_keys, rng)


def _numpy_generator() -> np.random.Generator:
    """Seeded from torch's generator, so that `torch.manual_seed` governs every draw."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
