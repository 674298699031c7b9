"""Alternating least squares (ALS) for implicit feedback (Hu, Koren and Volinsky, 2008)."""

import warnings
from dataclasses import dataclass
from importlib import import_module, reload
from math import ceil
from typing import Annotated, Literal, Self

import numpy as np
import scipy.sparse as sp
from pydantic import Field, model_validator

from recsys_tasks.common.extras import explain_missing_openmp
from recsys_tasks.common.parallel import one_blas_thread, threads_for
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.errors import InputError
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.drift import Drift
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ridge import solve_rows
from recsys_tasks.models.size_budget import budget_for
from recsys_tasks.models.subspace_iteration import leading_singular_vectors
from recsys_tasks.ranking.approximate import similar_vectors
from recsys_tasks.ranking.engine import Product, ScoreSource
from recsys_tasks.ranking.reasons import LikedItemReason
from recsys_tasks.ranking.scorer import Scorer

MAX_DRIFT = 0.5  # the share of the likes that may change before a fit from scratch
FOLD_IN_STEPS = 8
MAX_GPU_FACTORS = 1024  # implicit uses a thread for each, and this is a CUDA block's limit

# implicit warns on import if it cannot use a GPU. `_load_cuda` reports that when one is asked for.
warnings.filterwarnings("ignore", ".*disabling GPU support", module="implicit.gpu")


@dataclass(frozen=True)
class ItemFactors(Serializable):
    """A fit of ALS. Any user's vector follows from these and their likes."""

    vectors: np.ndarray  # (items, factors)
    # With this (factors, factors) matrix applied, the vectors' Gram matrix plus the penalty is the
    # identity. A user's regression then costs only as much as their likes, and converges quickly.
    whitening: np.ndarray
    whitened: np.ndarray
    similar: ScoreSource
    alpha: float
    since_trained: Drift
    metrics: dict[str, float]  # `drift` is the share of likes changed since the fit from scratch


class Als(Model):
    """Weighted matrix factorisation, trained by `implicit`."""

    name = "als"
    keeps_candidates = True

    factors: Annotated[int, Field(ge=1, le=2048), Range(8, 256)] = 64
    """The length of a user's or an item's vector."""
    alpha: Annotated[float | None, Field(gt=0), Range(0.3, 100)] = None
    """A like has confidence 1 + alpha * its strength. By default, higher on sparser data."""
    regularization: Annotated[float | None, Field(gt=0), Range(0.5, 1000)] = None
    """By default, it follows the data's size and `alpha`."""
    iterations: Annotated[int | None, Field(ge=1, le=1000)] = None
    """For a fit from scratch. By default from 12 on small data down to 2 on large."""
    device: Literal["cpu", "cuda"] = "cpu"
    """`cuda` trains on a GPU, and needs the `gpu` extra and at most 1,024 factors."""

    @model_validator(mode="after")
    def _fits_the_device(self) -> Self:
        if self.device == "cuda" and self.factors > MAX_GPU_FACTORS:
            raise ValueError(f'device = "cuda" allows at most {MAX_GPU_FACTORS:,} factors')
        return self

    def fit(self, dataset: Dataset, context: Context) -> ItemFactors | Scorer:
        """Factorises the likes into (users, factors) and (items, factors) matrices.

        Each like has confidence 1 + alpha * its strength. The fit starts from last night's factors,
        unless too many likes have changed. On large data it keeps them until they have drifted.
        """
        liked = shared.co_liked(dataset.liked, dataset.counts.likes)
        if not liked.nnz:
            return shared.no_lists(dataset, "no two likes share a user or an item")
        alpha, penalty = self.alpha_and_regularization(liked)
        last, drift, since_trained = context.last_night(self), 0.0, Drift()
        start, iterations = None, self.iterations or _default_iterations(liked)
        old = last.fit if last and isinstance(last.fit, ItemFactors) else None
        if last and old and (total := old.metrics["drift"] + last.drift.change) <= MAX_DRIFT:
            start, drift = last.rows(old.vectors), total
            since_trained = old.since_trained + last.drift
            iterations = min(ceil(since_trained.change * 40), 4, _default_iterations(liked))
            iterations *= not since_trained.keeps_items(context.budget)
        items = start
        if iterations or items is None:
            items = self._factorise(liked, alpha, penalty, iterations, start)
            since_trained = Drift()
        metrics = {"likes": liked.nnz, "iterations": iterations, "warm": start is not None}
        fitted = *_whitened(items, penalty), similar_vectors(items), alpha, since_trained
        return ItemFactors(items, *fitted, metrics | {"drift": drift})

    def fold_in(self, fit: ItemFactors, dataset: Dataset, context: Context) -> Scorer:
        """Solves each user's vector, with the items' held fixed."""
        users = _user_vectors(dataset.liked, fit.alpha, fit.whitening, fit.whitened)
        # A score is close to the sum of these products over the user's likes.
        links = Product(fit.whitened, fit.whitened.T)
        reason = LikedItemReason(dataset.liked, links)
        return Scorer(
            Product(users, fit.vectors.T),
            reason,
            fit.similar,
            is_reused=fit.since_trained.nights > 0,
            metrics=fit.metrics,
        )

    def alpha_and_regularization(self, liked: Sparse) -> tuple[float, float]:
        """Returns alpha and the regularization: as configured, or else derived from `liked`."""
        users, items = (mx.row_counts(liked) > 0).sum(), (mx.column_counts(liked) > 0).sum()
        cells, likes = max(float(users) * items, 1), max(liked.nnz, 1)
        alpha = self.alpha or float(np.clip(0.5 * np.sqrt(cells / likes), 1, 40))
        typical_likes = likes / np.sqrt(cells)  # for a user or an item
        return alpha, self.regularization or float(1.5 * np.sqrt(typical_likes) * (1 + alpha))

    def _factorise(
        self, liked: Sparse, alpha: float, penalty: float, iterations: int, start: np.ndarray | None
    ) -> np.ndarray:
        """Returns the items' vectors, trained from `start` or else from scratch."""
        confidence = mx.with_values(liked, 1 + np.float32(alpha) * liked.data)
        # Start near the size of fitted vectors. A much smaller start wastes iterations on growing.
        size = (0.2 * penalty / liked.shape[1]) ** 0.5
        noise = np.random.default_rng(0).standard_normal((liked.shape[1], self.factors), np.float32)
        items = noise * np.float32(size / 10)
        if start is None:
            users = np.zeros((liked.shape[0], self.factors), np.float32)
            items += _initial_item_factors(confidence, noise) * np.float32(size * len(items) ** 0.5)
        else:
            # A zero vector would stay zero if the item's users have liked nothing else.
            items = np.where(start.any(axis=1, keepdims=True), start, items)
            users = _user_vectors(liked, alpha, *_whitened(items, penalty))
        return self._train(confidence, users, items, penalty, iterations)

    def _train(
        self,
        confidence: Sparse,
        users: np.ndarray,
        items: np.ndarray,
        penalty: float,
        iterations: int,
    ) -> np.ndarray:
        """Runs implicit's solver from these starting factors, and returns the items' new ones."""
        with one_blas_thread():
            with explain_missing_openmp():
                from implicit.cpu.als import AlternatingLeastSquares

            threads = threads_for(confidence.nnz)
            model = AlternatingLeastSquares(
                self.factors, penalty, iterations=iterations, num_threads=threads, random_state=0
            )
            model.user_factors, model.item_factors = users, items
            if self.device == "cuda":
                _load_cuda()
                model = model.to_gpu()
            # `to_gpu` does not copy this attribute.
            model.cg_steps = budget_for(confidence.nnz).als_solver_steps
            model.fit(sp.csr_matrix(confidence), show_progress=False)
            model = model.to_cpu() if self.device == "cuda" else model
        model.item_factors[mx.column_counts(confidence) == 0] = 0  # the GPU leaves their start
        return model.item_factors


def _whitened(items: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns `ItemFactors.whitening` and `ItemFactors.whitened`."""
    gram = (items.T @ items).astype(float) + penalty * np.eye(items.shape[1])
    values, vectors = np.linalg.eigh(gram)
    whitening = np.ascontiguousarray(vectors / np.sqrt(values.clip(penalty)), np.float32)
    return whitening, items @ whitening


def _user_vectors(
    liked: Sparse, alpha: float, whitening: np.ndarray, whitened: np.ndarray
) -> np.ndarray:
    """Returns the (users, factors) vectors that ALS would give these likes.

    The Gram matrix already counts each pair once, with a target of 0. So a like adds the rest of
    its confidence, with the target that makes the mean of the two 1.
    """
    extra, count = np.float32(alpha) * liked.data, len(whitening)
    targets, penalties = mx.with_values(liked, 1 + 1 / extra), np.ones(count, np.float32)
    solved = solve_rows(targets, extra, whitened, penalties, FOLD_IN_STEPS)
    # Unlike BLAS, this rounds a row in the same way whichever rows are beside it.
    every_factor = np.broadcast_to(np.arange(count, dtype=np.int32), solved.shape)
    return Product(solved, whitening.T).scores(np.arange(len(solved)), every_factor)


def _load_cuda() -> None:
    """Loads the CUDA libraries for implicit, or raises InputError if no GPU can be used."""
    from implicit import gpu

    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        # implicit's extension looks only among the system's libraries and those already loaded.
        for name in "cudart", "cublas", "curand":
            load_nvidia_dynamic_lib(name)
        import_module("implicit.gpu._cuda").get_device_count()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f'device = "cuda" needs Linux, an NVIDIA GPU and the `gpu` extra: {error}'
        ) from None
    if not gpu.HAS_CUDA:  # implicit checked on import, before the libraries were loaded
        reload(gpu)


def _default_iterations(liked: Sparse) -> int:
    """Returns the iterations for a fit from scratch.

    On small data, extra iterations cost little. On the largest, the number depends on the users'
    histories, since short ones take longer to converge.
    """
    if iterations := budget_for(liked.nnz).als_iterations:
        return iterations
    history = liked.nnz / (mx.row_counts(liked) > 0).sum()
    return 2 if history > 50 else 3 if history > 20 else 5


def _initial_item_factors(confidence: Sparse, noise: np.ndarray) -> np.ndarray:
    """Returns the (items, factors) leading singular vectors, as a start for the fit.

    From noise, ALS would need about six iterations to find them. Heavy users and popular items are
    damped, as the fit itself damps them.
    """
    damped = mx.scale_rows(confidence, mx.row_counts(confidence).clip(1) ** -0.15)
    damped = mx.scale_columns(damped, mx.column_counts(confidence).clip(1) ** -0.3)
    return leading_singular_vectors(damped, noise, rounds=6)
