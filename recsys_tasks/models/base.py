"""The base classes of all models. A model is its settings, `fit` and perhaps `fold_in`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from recsys_tasks.common.serialization import digest
from recsys_tasks.common.settings_base import Settings
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.ranking.scorer import Scorer

if TYPE_CHECKING:
    from recsys_tasks.models.fit_context import Context


@dataclass(frozen=True)
class Range:
    """Annotates a numeric setting with the range that `tune` searches."""

    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class Choice:
    """Annotates a setting with the values that `tune` tries."""

    values: tuple[str | int | float | bool, ...]


class Model(Settings):
    """A model's settings, and the method that fits it."""

    name: ClassVar[str]
    reads_content: ClassVar[bool] = False  # whether it can score an item that has no events
    keeps_candidates: ClassVar[bool] = False  # whether idle users may, if `Scorer.is_reused`

    min_score: float = Field(default=0, ge=0)
    """Candidates that score less are rejected. Scores of 0 and below always are."""
    window_days: Annotated[float | None, Field(gt=0)] = None
    """Train only on events this close to the newest. Older ones still count as seen."""

    def fit(self, dataset: Dataset, context: Context) -> Any:
        """Learns from the training users. Call it through `context.fit`.

        It returns a Scorer, or else something Serializable that `fold_in` makes one from.
        """
        raise NotImplementedError

    def fold_in(self, fit: Any, dataset: Dataset, context: Context) -> Scorer:
        """Returns the scores of the dataset's users, who need not be among the training users."""
        raise NotImplementedError

    @property
    def extra(self) -> str | None:
        """The name of the package extra that the model needs, if any."""
        return None

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The names of the other models that these settings make this one use."""
        return ()

    def shared_depth(self, dataset: Dataset) -> int | None:
        """Returns the most scores of a user that several lists can share, if scoring is costly."""
        return None

    def member_depth(self, dataset: Dataset) -> int:
        """Returns about how many of a user's best items it takes from each of the other models."""
        return 0

    def with_repeats(self) -> Model:
        """Returns the settings to use where lists may hold items that the user has had before."""
        return self

    @property
    def key(self) -> str:
        """The cache key of a fit: the model's name and a hash of its settings."""
        return f"{self.name}-{digest(self.model_dump_json())}"


class RatingModel(Model):
    """A model that can also predict ratings."""

    def predict(
        self, dataset: Dataset, context: Context, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Returns a rating for each pair, or NaN where the model cannot predict one.

        `users`, `items` and the result have the shape (pairs,). No position may be UNKNOWN.
        """
        raise NotImplementedError
