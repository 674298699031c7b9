"""Prepares another system's lists for a fair comparison."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.config.schema import Config
from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.errors import InputError
from recsys_tasks.evaluation import metrics
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.experiments.evaluator import Evaluator
from recsys_tasks.ingest.list_files import OutsideLists
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case
from recsys_tasks.lists.named import LEARNED
from recsys_tasks.lists.rows import as_lists, key_positions
from recsys_tasks.ranking.top_n import Lists

log = logging.getLogger(__name__)
NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Baseline:
    """Lists to beat. A lift counts only the keys that have one, and only as many ranks."""

    lists: Lists
    has_list: np.ndarray
    length: int
    outside: OutsideLists | None = None
    doubt: str | None = None  # why a comparison with them may be void


def kind_of(outside: OutsideLists, config: Config, split: Split) -> str | None:
    """Returns the list that the file competes with, or None for `recommendations`.

    The file's name decides if it holds that of a list or kind, and otherwise its columns do.
    """
    kinds = {name: str(each.kind) for name, each in config.lists.items()}
    kinds |= {kind: kind for kind in tables.KINDS if kind not in kinds}
    fitting = [
        name
        for name, kind in kinds.items()
        if tables.named_list(name, kind).is_for_users == outside.is_for_users
        and (kind == "by_category" or "row_rank" not in outside.rows.columns)
    ]
    if named := [name for name in fitting if f"_{name}_" in f"_{to_snake_case(outside.name)}_"]:
        return named[0]
    if outside.is_for_users:
        return fitting[0] if "row_rank" in outside.rows.columns else None
    fitting = [name for name in fitting if name in LEARNED]
    possible = [name for name in fitting if (LEARNED[name].questions(split).sizes > 0).any()]
    if len(possible) > 1:
        raise InputError(
            f"{outside.path} could hold lists of either kind. Pass --kind {' or '.join(possible)}."
        )
    return (possible or fitting)[0]


def baseline_of(
    outside: OutsideLists, evaluator: Evaluator, is_test_given: bool = False
) -> Baseline:
    """Returns the file's lists for the evaluator's keys, and logs what limits the comparison."""
    evaluator.require_questions()
    table, recommender, keys = evaluator.table, evaluator.recommender, evaluator.keys
    rows, key, name = outside.rows, table.keys[0], outside.path.name
    if table.is_for_users != outside.is_for_users:
        raise InputError(f"As {table.name}, {name} needs the columns {key}, rank and {table.item}.")
    whose, owners = (
        "users" if table.is_for_users else "items",
        key_positions(recommender, rows, table),
    )
    if not (has_list := np.isin(keys, owners)).any():
        raise InputError(
            f"{name} has no list for any of the {len(keys):,} {whose} that the held-out events ask "
            f"for. Its {key} must be that of the source."
        )
    unknown = (recommender.variants.positions(rows[table.item]) == ids.UNKNOWN).mean()
    if unknown == 1:
        raise InputError(
            f"{name} lists no item of the source. Its {table.item} must be that of the source."
        )
    lists = as_lists(recommender, rows, table, keys, evaluator.k)
    length = min(rows.group_by(key).agg(pl.len())["len"].to_numpy().max(), evaluator.k)

    if not has_list.all():
        log.warning(
            f"%s has lists for {has_list.sum():,} of the {len(keys):,} {whose} tested. The others "
            "count as misses in its metrics, but the lift over it is of those that it has.",
            name,
        )
    if length < evaluator.k:
        log.warning("%s has at most %d items a list, so the lift is of that many.", name, length)
    if unknown > NOTABLE_SHARE:
        log.warning("%.0f%% of the items in %s are not in the source.", 100 * unknown, name)
    if table.is_for_users:
        _warn_of_repeats(name, evaluator, lists)
    users = owners if table.is_for_users else None
    if doubt := None if is_test_given else _timing_doubt(name, evaluator.split, users):
        log.warning("%s", doubt)
    return Baseline(lists, has_list, int(length), outside, doubt)


def _warn_of_repeats(name: str, evaluator: Evaluator, lists: Lists) -> None:
    recommender = evaluator.recommender
    hidden = mx.binary(recommender.rules.seen_without_repeats(recommender.variants))
    share = metrics.hits_in(hidden, evaluator.keys, lists.items).sum() / max(lists.filled.sum(), 1)
    if share > NOTABLE_SHARE:
        log.warning(
            "%.0f%% of the items in %s are ones that the user already had, which are no hits. "
            "`rules.repeats = true` counts them, and lets the models list them too.",
            100 * share,
            name,
        )


def _timing_doubt(name: str, split: Split, users: np.ndarray | None) -> str | None:
    """Returns why the lists seem to have been made from the held-out events too, if they do."""
    remedy = "--from must be the day that it was made, or --test must hold the events since."
    if not split.is_at_one_time:
        return (
            f"The held-out events are not all later than the others, so {name} may have been made "
            f"from them, which voids the comparison. {remedy}"
        )
    newcomers = np.flatnonzero(
        (mx.row_counts(split.test.seen) > 0) & (mx.row_counts(split.train.seen) == 0)
    )
    if users is not None and len(newcomers) and np.isin(newcomers, users).mean() > 0.5:
        return (
            f"{name} has lists for users who first came in the held-out period. If it was made "
            f"after that began, the comparison is void. {remedy}"
        )
    return None
