"""A small neural network that learns which of a list's candidates are liked (Cao et al., 2007).

It is smooth where trees are stepped, so it errs differently, and it needs fewer examples. No
library among the dependencies has a loss over lists, and PyTorch is too large to require for this.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from recsys_tasks.common.parallel import in_blocks, kernel, leaf_kernel, vector_kernel
from recsys_tasks.common.serialization import Serializable

UNITS, SEEDS = 32, 2  # the units in the hidden layer, and how many networks are averaged
EPOCHS, BATCH_LISTS, MIN_STEPS, MAX_STEPS = 10, 32, 200, 3000
LEARNING_RATE, WEIGHT_DECAY = 0.003, 0.005
MAX_INPUT = 6  # in standard deviations
BLOCK = 256


@dataclass(frozen=True)
class Scaling(Serializable):
    """Makes inputs of features: it draws in their long tails, and standardises them."""

    values: np.ndarray  # (features, 3): a typical size, then the mean and 1 / the deviation

    @classmethod
    def of(cls, table: np.ndarray) -> Scaling:
        sample = np.ascontiguousarray(table[:, :: 1 + table.shape[1] // 50_000])
        sizes = np.median(np.abs(sample), axis=1) + 0.2 * np.abs(sample).mean(axis=1) + 1e-20
        values = np.column_stack([sizes, 0 * sizes, sizes**0]).astype(np.float32)
        inputs = cls(values).inputs(sample, limit=np.inf)
        # A feature that never varies teaches nothing, so it is left out.
        deviations = inputs.std(axis=1)
        values[:, 1], values[:, 2] = inputs.mean(axis=1), (deviations > 1e-4) / (deviations + 1e-9)
        return cls(values)

    def inputs(self, table: np.ndarray, limit: float = MAX_INPUT) -> np.ndarray:
        out = np.empty_like(table)
        _scale(self.values, np.float32(limit), table, 0, table.shape[1], out)
        return out


@dataclass(frozen=True)
class Network(Serializable):
    """One hidden layer of rectified units, beside a linear part."""

    scaling: Scaling
    hidden: np.ndarray  # (units, features)
    biases: np.ndarray  # (units,)
    outputs: np.ndarray  # (units,)
    linear: np.ndarray  # (features,)
    offset: float

    @classmethod
    def fit(
        cls,
        scaling: Scaling,
        inputs: np.ndarray,
        liked: np.ndarray,
        sizes: np.ndarray,
        max_steps: int = MAX_STEPS,
    ) -> Network:
        """Returns the mean of SEEDS networks. `inputs` has the shape (features, candidates)."""
        rows = np.ascontiguousarray(inputs.T)
        steps = min(max(EPOCHS * len(sizes) // BATCH_LISTS, MIN_STEPS), max_steps)
        fits = [_train(rows, liked, sizes, steps, seed) for seed in range(SEEDS)]
        hidden, biases, outputs, linear = zip(*fits, strict=True)
        weights = (
            np.concatenate(hidden),
            np.concatenate(biases),
            np.concatenate(outputs) / SEEDS,
            np.mean(linear, axis=0),
        )
        # The loss fixes only the differences within a list, so the level is set from the labels.
        level = _forward(rows[:: 1 + len(rows) // 20_000], *weights)[1].mean()
        return cls(scaling, *weights, offset=float(logit(min(liked.mean(), 0.5)) - level))

    def raw(self, table: np.ndarray) -> np.ndarray:
        """Returns a score for each candidate, given a table of shape (features, candidates)."""
        out, table = np.full(table.shape[1], self.offset, np.float32), np.ascontiguousarray(table)
        # The linear part is two more units, since x = max(x, 0) - max(-x, 0).
        hidden = np.vstack([self.hidden, self.linear, -self.linear])
        fixed = (
            self.scaling.values,
            np.pad(hidden, ((0, 0), (0, -len(table) % 4))),
            np.append(self.biases, np.zeros(2, np.float32)),
            np.append(self.outputs, np.array([1, -1], np.float32)),
            table,
        )
        in_blocks(lambda at: _add(*fixed, at.start, at.stop, out), len(out), 64 * BLOCK)
        return out


def _forward(rows: np.ndarray, *weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the hidden units' values and the scores."""
    hidden, biases, outputs, linear = weights
    units = np.maximum(rows @ hidden.T + biases, 0)
    return units, units @ outputs + rows @ linear


def gradients(
    rows: np.ndarray, liked: np.ndarray, sizes: np.ndarray, *weights: np.ndarray
) -> list[np.ndarray]:
    """Returns the gradient of the lists' mean softmax loss, for each array of weights.

    A list's loss is divided by the root of its number of likes, so that heavy users do not rule.
    """
    starts, (units, scores) = np.cumsum(sizes) - sizes, _forward(rows, *weights)

    def by_list(reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(reduce.reduceat(values, starts), sizes)

    odds, likes = np.exp(scores - by_list(np.maximum, scores)), by_list(np.add, liked)
    errors = (likes * odds / by_list(np.add, odds) - liked) / np.sqrt(likes) / len(sizes)
    unit_errors = errors[:, None] * weights[2] * (units > 0)
    return [unit_errors.T @ rows, unit_errors.sum(axis=0), errors @ units, errors @ rows]


def _train(
    rows: np.ndarray, liked: np.ndarray, sizes: np.ndarray, steps: int, seed: int
) -> list[np.ndarray]:
    """Returns the weights of one network, trained by Adam (Kingma and Ba, 2015)."""
    random, features = np.random.default_rng(seed), rows.shape[1]
    weights = [
        random.normal(0, 0.5 / np.sqrt(features), (UNITS, features)).astype(np.float32),
        np.zeros(UNITS, np.float32),
        random.normal(0, 0.1, UNITS).astype(np.float32),
        np.zeros(features, np.float32),
    ]
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    ends, labels = np.cumsum(sizes), liked.astype(np.float32)
    for step in range(1, steps + 1):
        lists = random.integers(len(sizes), size=BATCH_LISTS)
        counts = sizes[lists]
        batch = np.repeat(ends[lists] - np.cumsum(counts), counts) + np.arange(counts.sum())
        slopes = gradients(rows[batch], labels[batch], counts, *weights)
        rate = LEARNING_RATE * (1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for each, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
            slope += WEIGHT_DECAY * each
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            each -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights


@kernel
def _scale(
    scaling: np.ndarray, limit: float, table: np.ndarray, first: int, end: int, out: np.ndarray
) -> None:
    for feature in range(len(table)):
        size, mean, factor = scaling[feature, 0], scaling[feature, 1], scaling[feature, 2]
        values, inputs = table[feature, first:end], out[feature]
        for row in range(end - first):
            value = values[row] / size
            value = (value / np.sqrt(np.float32(1) + abs(value)) - mean) * factor
            inputs[row] = min(max(value, -limit), limit)


@vector_kernel
def _add(
    scaling: np.ndarray,
    hidden: np.ndarray,
    biases: np.ndarray,
    outputs: np.ndarray,
    table: np.ndarray,
    first: int,
    end: int,
    out: np.ndarray,
) -> None:
    """Adds the scores to `out`. With BLAS, a score could depend on the rows beside it."""
    inputs = np.zeros((hidden.shape[1], BLOCK), np.float32)
    sums, scores = np.empty((2, BLOCK), np.float32), np.empty(BLOCK, np.float32)
    for start in range(first, end, BLOCK):
        count = min(BLOCK, end - start)
        _scale(scaling, np.float32(MAX_INPUT), table, start, start + count, inputs)
        for row in range(BLOCK):
            scores[row] = 0
        for unit in range(0, len(hidden), 2):
            _two_sums(inputs, hidden, biases, unit, sums)
            a, b, zero = outputs[unit], outputs[unit + 1], np.float32(0)
            for row in range(BLOCK):
                scores[row] += a * max(sums[0, row], zero) + b * max(sums[1, row], zero)
        for row in range(count):
            out[start + row] += scores[row]


@leaf_kernel
def _two_sums(
    inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, unit: int, out: np.ndarray
) -> None:
    """Computes two units from four inputs at a time, which needs the fewest loads and stores."""
    first, second = out[0], out[1]
    for row in range(BLOCK):
        first[row], second[row] = biases[unit], biases[unit + 1]
    own, other = weights[unit], weights[unit + 1]
    for k in range(0, len(own), 4):
        a, b, c, d = own[k], own[k + 1], own[k + 2], own[k + 3]
        e, f, g, h = other[k], other[k + 1], other[k + 2], other[k + 3]
        for row in range(BLOCK):
            w, x, y, z = inputs[k, row], inputs[k + 1, row], inputs[k + 2, row], inputs[k + 3, row]
            first[row] += a * w + b * x + c * y + d * z
            second[row] += e * w + f * x + g * y + h * z
