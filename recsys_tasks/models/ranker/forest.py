"""LightGBM's trees as arrays, scored many candidates at a time.

LightGBM walks one row down one tree at a time, at about 8 µs a row, which is too slow for a
million users. Here each split is tested on a block of rows at once, and strikes out the leaves on
its left if the row goes right. The leftmost leaf that remains is the row's (Lucchese et al., 2015).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recsys_tasks.common.parallel import in_blocks, kernel, leaf_kernel
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.models.ranker.candidates import NO_MEMBER

if TYPE_CHECKING:
    from lightgbm import Booster

LEAVES = 16  # one more than a multiple of three, which `_add` needs
BLOCK = 256


@dataclass(frozen=True)
class Forest(Serializable):
    """Boosted trees. In every method, `table` has the shape (features, candidates)."""

    features: np.ndarray  # (trees, splits): the feature that each split tests
    thresholds: np.ndarray  # (trees, splits)
    survivors: np.ndarray  # the leaves that remain when a row goes right, as bits
    values: np.ndarray  # (trees, leaves, 1 + members): the score, then each member's part in it

    @classmethod
    def of(cls, booster: Booster, credited_members: np.ndarray) -> Forest:
        """Converts LightGBM's trees. Each step down a tree is credited to a member (Saabas, 2014).

        `credited_members` gives that member for each feature.
        """
        trees = [each["tree_structure"] for each in booster.dump_model()["tree_info"]]
        features = np.zeros((len(trees), LEAVES - 1), np.int32)
        thresholds = np.full(features.shape, np.inf, np.float32)
        survivors = np.zeros(features.shape, np.uint32)
        values = np.zeros((len(trees), LEAVES, credited_members.max() + 2), np.float32)

        def walk(tree: int, node: dict, leaf: int, parts: np.ndarray) -> int:
            """Returns the number of the next free leaf."""
            if "leaf_value" in node:
                values[tree, leaf] = node["leaf_value"], *parts
                return leaf + 1
            ends = [leaf]
            for child in node["left_child"], node["right_child"]:
                step = parts.copy()
                if (member := credited_members[node["split_feature"]]) != NO_MEMBER:
                    step[member] += child.get("leaf_value", child.get("internal_value"))
                    step[member] -= node["internal_value"]
                ends.append(walk(tree, child, ends[-1], step))
            at = tree, node["split_index"]
            features[at], survivors[at] = node["split_feature"], 2**32 - 1 - 2 ** ends[1] + 2**leaf
            rounded = np.float32(min(node["threshold"], 3e38))
            below = np.nextafter(rounded, np.float32(-np.inf))
            thresholds[at] = rounded if float(rounded) <= node["threshold"] else below
            return ends[2]

        for tree, root in enumerate(trees):
            walk(tree, root, 0, np.zeros(values.shape[2] - 1))
        return cls(features, thresholds, survivors, values)

    def __add__(self, other: Forest) -> Forest:
        """Returns one forest with the trees of both."""
        arrays = zip(vars(self).values(), vars(other).values(), strict=True)
        return Forest(*map(np.concatenate, arrays))

    def first(self, trees: int | None) -> Forest:
        return Forest(*(array[:trees] for array in vars(self).values()))

    def raw(self, table: np.ndarray) -> np.ndarray:
        return self._sums(table, self.values[:, :, :1])[:, 0]

    def credit(self, table: np.ndarray) -> np.ndarray:
        """Returns (candidates, members): how much each member's features raised the score."""
        return self._sums(table, self.values[:, :, 1:])

    def _sums(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        out = np.zeros((table.shape[1], values.shape[2]), np.float32)
        trees = self.features, self.thresholds, self.survivors, np.ascontiguousarray(values)
        table = np.ascontiguousarray(table)
        in_blocks(lambda at: _add(*trees, table, at.start, at.stop, out), len(out), 64 * BLOCK)
        return out


@leaf_kernel
def _split(
    features: np.ndarray, thresholds: np.ndarray, survivors: np.ndarray, tree: int, split: int
) -> tuple:
    return np.uint32(features[tree, split]), thresholds[tree, split], survivors[tree, split]


@kernel
def _add(
    features: np.ndarray,
    thresholds: np.ndarray,
    survivors: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    first: int,
    end: int,
    out: np.ndarray,
) -> None:
    block, leaves = np.zeros((len(table), BLOCK), np.float32), np.empty(BLOCK, np.uint32)
    everything, outputs = np.uint32(0xFFFFFFFF), values.shape[2]
    for start in range(first, end, BLOCK):
        count = min(BLOCK, end - start)
        for feature in range(len(table)):
            for row in range(count):
                block[feature, row] = table[feature, np.uint64(start + row)]
        sums = out[start : start + count]
        for tree in range(len(features)):
            for row in range(BLOCK):
                leaves[row] = everything
            for split in range(0, features.shape[1], 3):  # a third of the loads and stores
                a, b, c = (
                    _split(features, thresholds, survivors, tree, split),
                    _split(features, thresholds, survivors, tree, split + 1),
                    _split(features, thresholds, survivors, tree, split + 2),
                )
                for row in range(BLOCK):
                    leaves[row] &= (
                        (a[2] if block[a[0], row] > a[1] else everything)
                        & (b[2] if block[b[0], row] > b[1] else everything)
                        & (c[2] if block[c[0], row] > c[1] else everything)
                    )
            if outputs == 1:
                for row in range(count):
                    sums[row, 0] += values[tree, trailing_zeros(leaves[row]), 0]
            else:
                for row in range(count):
                    leaf = trailing_zeros(leaves[row])
                    for k in range(outputs):
                        sums[row, k] += values[tree, leaf, k]
