"""The ranker's network, against plain numpy and against differences of its loss."""

import numpy as np
import pytest
from scipy.special import log_softmax

from recsys_tasks.models.ranker import network
from recsys_tasks.models.ranker.network import Network, Scaling


def plain_scores(rows, hidden, biases, outputs, linear):
    return np.maximum(rows @ hidden.T + biases, 0) @ outputs + rows @ linear


def test_the_gradients_are_those_of_the_loss():
    random = np.random.default_rng(0)
    rows, sizes = random.normal(size=(12, 3)), np.array([5, 3, 4])
    liked = np.array([1, 0, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0], float)
    weights = [random.normal(size=shape) for shape in ((4, 3), 4, 4, 3)]

    def loss():
        lists = (np.split(each, [5, 8]) for each in (plain_scores(rows, *weights), liked))
        return np.mean([-log_softmax(s) @ y / y.sum() ** 0.5 for s, y in zip(*lists, strict=True)])

    for values, slopes in zip(
        weights, network.gradients(rows, liked, sizes, *weights), strict=True
    ):
        for at in np.ndindex(values.shape):
            before = loss()
            values[at] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(slopes[at], abs=1e-4)
            values[at] -= 1e-6


def test_it_learns_a_peak_from_features_of_any_size_and_scores_as_numpy_does():
    random = np.random.default_rng(0)
    values = random.normal(size=(7, 1000, 10))
    liked = np.abs(values[0]) == np.abs(values[0]).min(axis=1, keepdims=True)
    values[3] = 5  # a feature that never varies
    table = (values.reshape(7, -1) * np.logspace(-9, 9, 7)[:, None]).astype(np.float32)
    scaling = Scaling.of(table)
    fit = Network.fit(scaling, scaling.inputs(table), liked.ravel(), np.full(1000, 10))
    scores = fit.raw(table)
    assert liked[np.arange(1000), scores.reshape(1000, 10).argmax(axis=1)].mean() > 0.6
    weights = fit.hidden, fit.biases, fit.outputs, fit.linear
    expected = plain_scores(scaling.inputs(table).T, *weights) + fit.offset
    assert scores == pytest.approx(expected, abs=1e-4)
    table[3] = 1e30
    assert np.array_equal(fit.raw(table[:, 3:700]), scores[3:700])
