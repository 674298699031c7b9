"""The stages that make a run's lists and write them as Parquet."""

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.lists import for_you
from recsys_tasks.lists.popular_items import popular_items
from recsys_tasks.lists.similar_items import similar_items
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.holdout_group import is_in_holdout, with_holdout
from recsys_tasks.stages.candidate_files import CandidateFiles
from recsys_tasks.stages.describe import user_items_table, users_table
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.stages.rule_facts import write_user_facts
from recsys_tasks.stages.shard_scores import for_length, served_source
from recsys_tasks.workspace.lifecycle import record_stage
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.table_files import write


def rank_users(loaded: LoadedRun, shard: int) -> None:
    """Loads the users of one shard, and writes their lists and the tables that describe them."""
    run, blocks, part = loaded.run, loaded.shards, f"{shard:05}"
    with record_stage(run, "rank users" + f" {shard + 1} of {len(blocks)}" * (len(blocks) > 1)):
        loaded.unload(with_fits=False)  # a worker may still hold the training users
        recommender, lists = loaded.for_users(np.arange(blocks[shard].start, blocks[shard].stop))
        user_ids = recommender.dataset.user_ids
        users, (served, *others) = np.flatnonzero(recommender.rules.served), loaded.config.chosen
        holdout = is_in_holdout(user_ids, *run.manifest.holdout.settings)
        files = CandidateFiles(loaded, shard, recommender)
        source = served_source(recommender, loaded.config.chosen, lists, files)
        rows = for_you.recommendations(recommender, for_length(source, recommender.n), users)
        write(run, tables.RECOMMENDATIONS, _dated(run, rows), part)
        for each in (each for each in lists if each.table.is_for_users):
            its = each.under_rules(recommender)
            own = source if each.can_share_scores else each.source(its, served, users)
            rows = each.for_users(its, for_length(own, each.n), users)
            write(run, each.table, _dated(run, with_holdout(rows, user_ids, holdout)), part)
        for model in others or [served]:  # with no other model, the table has only its columns
            rows = for_you.model_recommendations(recommender, model, users if others else users[:0])
            write(run, tables.OTHER_MODELS, rows, f"{model.name}-{part}")
        write(run, tables.USER_ITEMS, user_items_table(recommender.dataset), part)
        write(run, tables.USERS, users_table(recommender, loaded.config.chosen, holdout), part)
        write_user_facts(run, recommender, lists, part)


def rank_items(loaded: LoadedRun, name: str) -> None:
    """Writes one of the lists that belong to no user. See `item_lists`."""
    run, (recommender, lists) = loaded.run, loaded.for_items()
    with record_stage(run, f"rank {name}"):
        for each in lists:
            if name == f"{tables.NAMED}.{each.name}":
                rows = each.for_items(each.under_rules(recommender), loaded.config.chosen[0])
                write(run, each.table, _dated(run, rows))
                return
        # A catalogue without events still has content neighbours, whichever models were chosen.
        content = [] if run.manifest.counts.events else [recommender.context.settings(Tfidf)]
        for model in [*loaded.config.chosen, *content]:
            write(run, tables.SIMILAR_ITEMS, similar_items(recommender, model), model.name)
        write(run, tables.POPULAR_ITEMS, popular_items(recommender))


def item_lists(loaded: LoadedRun) -> list[str]:
    """Returns "items", for the similar and the popular items, and the named lists of items."""
    named = (each.name for each in loaded.lists if not each.table.is_for_users)
    return ["items", *(f"{tables.NAMED}.{name}" for name in named)]


def _dated(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the columns that tell a run's rows from others in `history/`."""
    return rows.with_columns(as_of=run.manifest.as_of, run_id=pl.lit(run.run_id))
