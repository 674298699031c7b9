"""`Reference`: the measures that all parts of a dataset share."""

from dataclasses import dataclass

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.ingest.parsing.rating_scales import Scale


@dataclass(frozen=True)
class Reference(Serializable):
    """With these, a user's likes and their ages do not depend on who else is in the shard.

    Each field has the meaning of the `Dataset` property of its name.
    """

    scale: Scale | None
    usual_amount: float
    oldest_time: int
    newest_time: int
    trend_days: float
    of_everyone: Reference | None = None  # with the anonymous visits, if there are any
