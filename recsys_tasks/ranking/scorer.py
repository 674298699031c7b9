"""`Scorer`: the result of fitting a model."""

from dataclasses import dataclass, field

import polars as pl

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.reasons import Reason


@dataclass(frozen=True)
class ValidationScore(Serializable):
    """The mean nDCG@10 of one alternative on held-out users."""

    ndcg: float
    margin: float | None  # half the width of the 95% confidence interval
    users: int | None


@dataclass(frozen=True)
class Validation(Serializable):
    """How a model compared its alternatives on held-out data, and which one it serves."""

    chosen: str
    scores: dict[str, ValidationScore]  # by alternative; empty if no data could be held out
    age_nights: int = 0  # above 0 if an earlier night's comparison is reused


@dataclass(frozen=True)
class Scorer(Serializable):
    """A fitted model: its scores, the reasons for them, and what it reports."""

    users: ScoreSource  # scores of shape (users, items)
    reason: Reason
    similar: ScoreSource | None = None  # scores of shape (items, items), if the model has them
    min_score: float = 0.0
    is_reused: bool = False  # whether last night's candidates would be found again, but for trends
    sums_links: bool = False  # whether `users` is the likes times `reason.links`, for any user
    user_columns: dict[str, pl.Series] = field(default_factory=dict)  # added to the table `users`
    item_columns: dict[str, pl.Series] = field(default_factory=dict)  # added to the table `items`
    metrics: dict[str, float] = field(default_factory=dict)  # added to the table `metrics`
    notes: list[str] = field(default_factory=list)  # printed in the run's summary
    validation: Validation | None = None
    state: Serializable | None = None  # what else the model needs, such as to predict
