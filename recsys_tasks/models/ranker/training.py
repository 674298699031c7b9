"""Trains the ranker: trees from LightGBM (Ke et al., 2017) and a network, on the same examples."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from recsys_tasks.common.extras import explain_missing_openmp
from recsys_tasks.common.parallel import one_blas_thread
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.models.ranker.examples import ENOUGH_LISTS, Examples, list_count
from recsys_tasks.models.ranker.forest import LEAVES, Forest
from recsys_tasks.models.ranker.network import MAX_STEPS, Network, Scaling

MIN_LISTS = 30  # fewer cannot train a ranker
NETWORK_WEIGHT = 0.6
TREE_LISTS = 5000  # the trees are the slowest to train, and gain little from more
SETTINGS = {
    "objective": "lambdarank",
    "lambdarank_truncation_level": 12,
    "learning_rate": 0.1,
    "extra_trees": True,
    "num_leaves": LEAVES,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "lambda_l2": 10,
    "max_bin": 63,
    "use_missing": False,
    "num_threads": 1,  # so that the trees are the same on any machine
    "force_col_wise": True,
    "verbose": -1,
}
GAIN_SETTINGS = SETTINGS | {"objective": "cross_entropy", "learning_rate": 0.2, "lambda_l2": 1}
GAIN_TREES, GAIN_STEPS, GAIN_NETWORK_WEIGHT = 40, 1500, 0.8


@dataclass(frozen=True)
class Ranker(Serializable):
    """A `CandidateScorer` that averages trees and a network."""

    forest: Forest
    network: Network
    network_weight: float = NETWORK_WEIGHT
    credit_trees: int | None = None  # only so many trees, which learn the most, decide a reason

    def scores(self, table: np.ndarray) -> np.ndarray:
        trees, network = self.forest.raw(table), self.network.raw(table)
        return expit((1 - self.network_weight) * trees + self.network_weight * network)

    def credit(self, table: np.ndarray) -> np.ndarray:
        return self.forest.first(self.credit_trees).credit(table)


def train(
    examples: list[Examples], last_visits: list[Examples], candidates: Candidates, trees: int
) -> Ranker | None:
    """Returns the ranker, or None if there is too little to learn from.

    `examples` has the latest fold first. The features that read the clock are learned from it
    alone, and not from `last_visits`.
    """
    if list_count(examples + last_visits) < MIN_LISTS:
        return None
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        network = pool.submit(_network, examples, last_visits, candidates)
        return Ranker(_forest(examples, last_visits, candidates, trees), network.result())


def train_on_gains(examples: Examples, candidates: Candidates) -> Ranker | None:
    """Returns a ranker for labels that are amounts, or None if there is too little to learn from.

    On such labels the network does better than trees, so the trees are few and weigh little.
    """
    if len(examples.sizes) < MIN_LISTS:
        return None
    sums = np.add.reduceat(examples.liked, np.cumsum(examples.sizes) - examples.sizes)
    totals = np.repeat(sums, examples.sizes)
    labels = {"label": examples.liked / totals, "weight": np.sqrt(totals / totals.mean())}
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        network = pool.submit(_network, [examples], [], candidates, GAIN_STEPS)
        forest = _trees(examples, labels, GAIN_SETTINGS, GAIN_TREES, candidates)
        return Ranker(forest, network.result(), GAIN_NETWORK_WEIGHT)


def _forest(
    examples: list[Examples], last_visits: list[Examples], candidates: Candidates, trees: int
) -> Forest:
    if not last_visits:
        return _boost(Examples.join(examples).first(TREE_LISTS), candidates, trees)
    without_clock = Examples.join(last_visits)
    without_clock.table[candidates.reads_clock] = 0
    start = _boost(without_clock, candidates, trees)
    # A few more lists are worth only a few more trees.
    more = round(trees * min(list_count(examples) / ENOUGH_LISTS, 1))
    return _boost(Examples.join(examples), candidates, more, start) if more else start


def _boost(
    examples: Examples, candidates: Candidates, trees: int, start: Forest | None = None
) -> Forest:
    """Returns `start` with `trees` more trees."""
    scores = start.raw(examples.table) if start else None
    labels = {"label": examples.liked, "group": examples.sizes, "init_score": scores}
    forest = _trees(examples, labels, SETTINGS, trees, candidates)
    return start + forest if start else forest


def _trees(
    examples: Examples, labels: dict, settings: dict, trees: int, candidates: Candidates
) -> Forest:
    with explain_missing_openmp():
        import lightgbm

    booster = lightgbm.train(settings, lightgbm.Dataset(examples.table.T, **labels), trees)
    return Forest.of(booster, candidates.credited_members)


def _network(
    examples: list[Examples],
    last_visits: list[Examples],
    candidates: Candidates,
    max_steps: int = MAX_STEPS,
) -> Network:
    joined, clock = Examples.join(examples + last_visits), candidates.reads_clock
    scaling = Scaling.of(joined.table)
    if list_count(examples) < MIN_LISTS:
        scaling.values[clock, 2] = 0
    inputs = scaling.inputs(joined.table)
    inputs[clock, sum(len(each.liked) for each in examples) :] = 0
    return Network.fit(scaling, inputs, joined.liked, joined.sizes, max_steps)
