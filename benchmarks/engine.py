"""The top-N engine against `implicit`'s `recommend`, on the same factors.

python benchmarks/engine.py FOLDER
"""

import sys

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from timing import timed

import recsys_tasks
from recsys_tasks.common.parallel import one_blas_thread
from recsys_tasks.ranking.allowed import Allowed


def main(directory):
    data = recsys_tasks.load(directory)
    fitted = recsys_tasks.fit(data, "als")
    product = fitted.recommender.context.fit(fitted.model).users
    users, weights = np.flatnonzero(product.left.any(axis=1)), np.ones(data.shape[1])
    product.top(users[:10], 20, Allowed(data.seen, weights))  # compiled before it is timed
    ours, our_time = timed(lambda: product.top(users, 20, Allowed(data.seen, weights)))

    seen = sparse.csr_matrix(data.seen[users])
    with one_blas_thread():
        model = AlternatingLeastSquares(product.left.shape[1])
        model.user_factors, model.item_factors = product.left, product.right.T
        (items, _), their_time = timed(lambda: model.recommend(users, seen, 20))

    same = (ours.items == items).all(axis=1)
    gap = np.abs(product.scores(users, items) - ours.scores).max()
    print(
        f"engine {our_time:.2f} s, implicit {their_time:.2f} s: {their_time / our_time:.1f} times"
    )
    print(f"{same.sum():,} of {len(users):,} lists are identical")
    print(f"in the others, scores at the same rank differ by at most {gap:.1e}")


if __name__ == "__main__":
    main(sys.argv[1])
