"""What each stage of a run records: its time, metrics, checks and notes."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

SERVED = "served"  # the model name under which the recommendations table is measured

HELD_OUT_NDCG = "held_out_ndcg"  # the metric by which a model compares its alternatives
# How the previous date's lists did on later visits, and how best sellers would have done.
REALISED_NDCG = "realised_ndcg"
REALISED_BY_POPULAR = "best_sellers_ndcg"
INTEGRITY = "integrity"  # the name prefix of the list checks that --force cannot override


class Metric(BaseModel):
    """One measurement of a model. `margin` is half the width of its 95% confidence interval."""

    model: str
    metric: str
    value: float
    margin: float | None = None
    users: int | None = None


class Check(BaseModel):
    """The result of one gate."""

    name: str
    status: Literal["passed", "failed", "warning", "skipped"]
    value: float | None = None
    threshold: float | None = None
    detail: str


def format_failures(checks: list[Check]) -> str:
    """Returns the name and the detail of each failed check, as one line."""
    return " ".join(f"{check.name}: {check.detail}" for check in checks if check.status == "failed")


class ModelChoice(BaseModel):
    """Which of its alternatives a model serves, after comparing them on held-out data."""

    model: str
    chosen: str
    age_nights: int = 0  # above 0 if an earlier night's comparison is reused


class StageLog(BaseModel):
    """What one stage records. Each stage has its own file, so workers never write the same one."""

    stage: str
    started_at: datetime
    seconds: float = 0
    metrics: list[Metric] = []
    checks: list[Check] = []
    notes: list[str] = []
    choice: ModelChoice | None = None
