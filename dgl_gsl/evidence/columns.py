"""A node's own columns as a model's input: numbers, categories, words and text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.data.sheets.encoding import width_of
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.screening import FEWEST_LABELS, FEWEST_NODES, meaningless
from dgl_gsl.evidence.targets import Targets
from dgl_gsl.evidence.tokens import PROSE_WIDTH, Tokens
from dgl_gsl.features.autocorrelation import FULLEST_WORD, MOST_SCREENED, varies_along
from dgl_gsl.features.inputs import fit_scaling, is_bag_of_words, tells_nodes_apart
from dgl_gsl.features.scaling import Scaling, sample_of
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import pairs_of

# The length of an embedding's row, where a standardised column has 1.
EMBEDDING_LENGTH = 4.0
_FEWEST_WORDS = 256
_MOST_NUMBERS_AS_WORDS = 1 << 25


@dataclass(frozen=True)
class Text:
    name: str
    tokens: sp.csr_array
    embedding: Tensor


class Columns:
    """`around` gives what the graph says of each node, for the test of meaningless columns.

    With no `labels`, a column is meaningless unless it varies along the edges.
    """

    def __init__(
        self,
        dataset: Dataset,
        scaling: str,
        text_model: str | None,
        fitted: Fitted,
        labels: tuple[Targets, Targets] | None,
        around: Callable[[], Sequence[Tensor]],
    ) -> None:
        self._dataset, self._scaling, self._fitted = dataset, scaling, fitted
        x = dataset.features
        x = torch.empty(dataset.num_nodes, 0) if x is None else x
        texts = [text for text in _texts(dataset, text_model, fitted) if text.embedding.shape[1]]
        known = fitted.keep("screen", lambda: self._screen(x, texts, labels, around))
        self.given = x if known["columns"].all() else x[:, known["columns"]]
        self.dropped = x[:, known["dropped"]]
        self.texts = [text for text, stays in zip(texts, known["texts"], strict=True) if stays]
        groups = column_groups(dataset) if known["dropped"].any() else []
        dropped = [name for name, at in groups if known["dropped"][at].any()]
        dropped += [x.name for x, stays in zip(texts, known["texts"], strict=True) if not stays]
        self.left_out = list(dict.fromkeys(dropped))  # a column may be categories and text
        if fitted.one("as_words", lambda: text_model is None and self._is_only_some_prose()):
            self.given = torch.from_numpy(sp.hstack([x.tokens for x in self.texts]).toarray())
            self.texts = []

    @cached_property
    def inputs(self) -> Tensor:
        """[N, any], scaled. With nothing but the given features, just those."""
        blocks = [self.scaling(self._unscaled)] if self.given.shape[1] else []
        length = 1.0 if self.has_words else EMBEDDING_LENGTH
        blocks += [length * text.embedding for text in self.texts]
        if count := int(self._fitted.one("kinds", lambda: len(self._dataset.kind_names))):
            blocks.append(self._kinds(count))
        return blocks[0] if len(blocks) == 1 else torch.cat([self.given[:, :0], *blocks], dim=1)

    @cached_property
    def has_words(self) -> bool:
        def find() -> bool:
            return self.given.shape[1] > 0 and is_bag_of_words(self._as_words)

        return bool(self._fitted.one("has_words", find))

    @cached_property
    def tokens(self) -> list[sp.csr_array]:
        """All that is wide and sparse, from which a linear guess at the label can be made."""
        words = [self._words.weights] if self.has_words else []
        return words + [text.tokens for text in self.texts]

    @cached_property
    def narrow(self) -> Tensor:
        """For trees and probes, to which a single word says little."""
        if not self.has_words:
            return self.inputs
        numbers = self._fitted.standardised("numbers", self.given[:, self._is_full])
        embeddings = [self._words.embedding, *(text.embedding for text in self.texts)]
        return torch.cat([numbers, *(EMBEDDING_LENGTH * x for x in embeddings)], dim=1)

    @cached_property
    def scaling(self) -> Scaling:
        def fit() -> Scaling:
            x = self._unscaled
            return fit_scaling(x, self._scaling) if x.shape[1] else Scaling("none", {})

        return Scaling.from_tensors(self._fitted.keep("scaling", lambda: fit().as_tensors()))

    @property
    def _unscaled(self) -> Tensor:
        return self._as_words if self._scaling == "auto" else self.given

    @cached_property
    def _words(self) -> Tokens:
        counts = sp.csr_array(self.given[:, ~self._is_full].numpy())
        return Tokens.of_counts(counts, self._fitted.within("words"))

    @cached_property
    def _is_full(self) -> Tensor:
        """The columns that are numbers among words. There are none unless there are words."""
        return self._fitted.one("is_full", lambda: _numbers_among_words(self.given))

    @cached_property
    def _as_words(self) -> Tensor:
        """Among many words, a number becomes two more: its excess over its median, and its lack.

        Standardising the words with it would give the rarest the most weight.
        """
        if not self._is_full.any():
            return self.given
        words = self.given[:, ~self._is_full]
        z = self._fitted.standardised("numbers", self.given[:, self._is_full])
        z = z - self._fitted.one("medians", lambda: z.median(dim=0).values)
        unit = self._fitted.one("word", lambda: (x := sample_of(words))[x > 0].median())
        return torch.cat([words, unit * z.relu(), unit * (-z).relu()], dim=1)

    def _is_only_some_prose(self) -> bool:
        """If so, a network gets the words themselves, from which few labels teach it more."""
        words = sum(text.tokens.shape[1] for text in self.texts)
        is_prose = all(text.embedding.shape[1] == PROSE_WIDTH for text in self.texts)
        fits = _FEWEST_WORDS <= words <= _MOST_NUMBERS_AS_WORDS / len(self.given)
        return self.given.shape[1] == 0 and is_prose and fits

    def _kinds(self, count: int) -> Tensor:
        kinds = self._dataset.kinds
        kinds = torch.full((len(self.given),), -1) if kinds is None else kinds
        return F.one_hot(torch.where(kinds < count, kinds + 1, 0), count + 1)[:, 1:].float()

    def _screen(
        self,
        x: Tensor,
        texts: list[Text],
        labels: tuple[Targets, Targets] | None,
        around: Callable[[], Sequence[Tensor]],
    ) -> dict[str, Tensor]:
        stays = torch.full((x.shape[1],), tells_nodes_apart(x))
        dropped, texts_stay = torch.zeros_like(stays), torch.ones(len(texts), dtype=torch.bool)
        groups = (
            _in_question(x, [at for _, at in column_groups(self._dataset)]) if stays.any() else []
        )
        groups = [at for at in groups if tells_nodes_apart(x[:, at])]  # a constant does no harm
        pairs = pairs_of(self._dataset.graph)
        if labels is None:
            for at in groups:
                dropped[at] = not varies_along(x[:, at], pairs)
            texts_stay = torch.tensor(
                [varies_along(x.embedding, pairs) for x in texts], dtype=torch.bool
            )
        elif (
            len(x) >= FEWEST_NODES and sum(map(len, labels)) >= FEWEST_LABELS and (groups or texts)
        ):
            is_asked = ~stays
            for at in groups:
                is_asked[at] = True
            blocks = [x[:, at] for at in groups] + [text.embedding for text in texts]
            verdicts = meaningless(blocks, x[:, ~is_asked], around, pairs, *labels)
            leaves_nothing = all(verdicts) and is_asked.all() and len(pairs) == 0
            if not leaves_nothing:
                for at, verdict in zip(groups, verdicts, strict=False):
                    dropped[at] = verdict
                texts_stay = ~torch.tensor(verdicts[len(groups) :], dtype=torch.bool)
        return {"columns": stays & ~dropped, "dropped": dropped, "texts": texts_stay}


def _texts(dataset: Dataset, model: str | None, fitted: Fitted) -> list[Text]:
    texts = []
    for name in sorted(dataset.texts):
        own = fitted.within(f"text {name}")
        tokens = Tokens.of_text(dataset.texts[name], own)
        embedding = tokens.embedding
        if model is not None:
            from dgl_gsl.features.sentences import embed_sentences

            rows = embed_sentences(dataset.texts[name], model, torch.device("cpu"))
            embedding = l2_normalize(rows - own.one("centre", lambda x=rows: x.mean(dim=0)))  # type: ignore[misc]
        texts.append(Text(name, tokens.weights, embedding))
    if dataset.sparse_features is not None:
        tokens = Tokens.of_counts(dataset.sparse_features, fitted.within("sparse"))
        texts.append(Text("features", tokens.weights, tokens.embedding))
    return texts


def column_groups(dataset: Dataset) -> list[tuple[str, slice]]:
    """Each column of the data by name, with its place among the features."""
    width = 0 if dataset.features is None else dataset.features.shape[1]
    groups, start = [], 0
    for encoding in (dataset.reading or {}).get("encodings", ()):
        groups.append((encoding["header"], slice(start, start := start + width_of(encoding))))
    if start != width:
        runs = _one_hot_runs(dataset.features) if dataset.features is not None else []
        return [
            (f"feature {x.start}" + f" to {x.stop - 1}" * (x.stop > x.start + 1), x) for x in runs
        ]
    return [(name, at) for name, at in groups if at.stop > at.start]


def _one_hot_runs(x: Tensor) -> list[slice]:
    """Single columns, but for those in a row that have exactly one 1 for each node."""
    sample = sample_of(x)
    is_binary = ((sample == 0) | (sample == 1)).all(dim=0)
    totals = np.append(0, torch.where(is_binary, sample.sum(dim=0), len(x) + 1).long().cumsum(0))
    stops, runs, start = np.searchsorted(totals, totals + len(sample)), [], 0
    while start < x.shape[1]:
        stop = int(stops[start])
        is_whole = stop < len(totals) and totals[stop] == totals[start] + len(sample)
        is_run = is_whole and bool((sample[:, start:stop].sum(dim=1) == 1).all())
        runs.append(slice(start, start := stop if is_run else start + 1))
    return runs


def _in_question(x: Tensor, groups: list[slice]) -> list[slice]:
    """Of very many columns, none counts for much, and only those that are no word are tested."""
    if len(groups) <= MOST_SCREENED:
        return [at for at in groups if at.stop - at.start <= MOST_SCREENED]
    filled = (sample_of(x) != 0).float().mean(dim=0)
    full = [at for at in groups if filled[at].sum() > FULLEST_WORD]
    return _in_question(x, full) if len(full) <= MOST_SCREENED else []


def _numbers_among_words(x: Tensor) -> Tensor:
    sample = sample_of(x)
    if x.shape[1] < _FEWEST_WORDS or is_bag_of_words(x):
        return torch.zeros(x.shape[1], dtype=torch.bool)
    is_full = (sample < 0).any(dim=0) | ((sample != 0).float().mean(dim=0) > FULLEST_WORD)
    words = sample[:, ~is_full]
    return is_full & (words.shape[1] >= _FEWEST_WORDS and is_bag_of_words(words))
