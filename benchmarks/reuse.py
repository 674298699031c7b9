"""What reuse and sampling cost in accuracy, on real events that get the budget of large data.

    python benchmarks/reuse.py nights EVENTS [--nights 30] [--afresh]
    python benchmarks/reuse.py sample EVENTS [--memory-gb 0.05]

EVENTS is a source with times. `nights` replays its last days, and prints the nDCG@10 that each
night's lists realised on the next day. `sample` makes one run for each of the last three weeks.
Compare each with and without its last option.
"""

import argparse
import tempfile
from dataclasses import replace
from datetime import timedelta
from math import inf
from pathlib import Path
from statistics import fmean

import recsys_tasks
from recsys_pipelines import jobs
from recsys_pipelines.runner import Runner
from recsys_tasks.config.loading import load_config
from recsys_tasks.models import size_budget
from recsys_tasks.workspace.stage_log import REALISED_NDCG, SERVED
from recsys_tasks.workspace.workspace import Workspace

NO_LISTS = dict.fromkeys(["related", "bought_together", "buy_again", "still_interested"], False)


def main(options, directory):
    nights = 1 if options.afresh or options.mode == "sample" else size_budget.HUGE.reuse_nights
    size_budget.BUDGETS = [(inf, replace(size_budget.HUGE, reuse_nights=nights))]
    settings = {"models": ["hybrid"], "lists": NO_LISTS, "memory_gb": options.memory_gb}
    config = load_config(None, source=options.source, keep_dates=2, history_days=1, **settings)
    last = recsys_tasks.load(options.source).newest_event.date()
    days_ago = range(options.nights, -1, -1) if options.mode == "nights" else range(21, -1, -7)
    runs = []
    for days in days_ago:
        as_of = last - timedelta(days=days)
        runs += jobs.nightly(Workspace(directory), config, Runner(), as_of=as_of, force=True)
    found = [each for run in runs if (each := run.get_metric(SERVED, REALISED_NDCG))]
    users = [each.users for each in found]
    reused = sum(run.get_choice("hybrid").age_nights > 0 for run in runs[:-1])
    kept = sum(bool(run.get_metric("hybrid", "items_reused").value) for run in runs[:-1])
    print(*{note for stage in runs[-1].stages for note in stage.notes}, sep="\n")
    print(
        f"nDCG@10 {fmean([each.value for each in found], users):.4f} over {sum(users):,} visits;"
        f" of {len(runs) - 1} nights, {reused} reused the ranker and {kept} the item models"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=["nights", "sample"])
    parser.add_argument("source")
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--afresh", action="store_true", help="reuse nothing")
    parser.add_argument("--memory-gb", type=float)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch) / "workspace")
