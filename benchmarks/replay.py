"""Replay a folder of daily files: a backfill, then one more file and one scheduled run a night.

    python benchmarks/replay.py FOLDER [--first DATE] [--backfill 60] [--nights 30] [--plot FILE]

Each file's name starts with its date. The data is taken to be sound, so any failed gate is false.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from itertools import pairwise
from math import hypot
from pathlib import Path
from statistics import fmean, median

from recsys_pipelines import jobs
from recsys_pipelines.runner import Runner
from recsys_tasks.config.loading import load_config
from recsys_tasks.workspace.lifecycle import get_start_of_day
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import HELD_OUT_NDCG, SERVED
from recsys_tasks.workspace.workspace import Workspace


def day_of(file: Path) -> date:
    return date.fromisoformat(file.name[:10])


def replay(options: argparse.Namespace, directory: Path) -> list[Run]:
    waiting = sorted(options.directory.glob("????-??-??*"))
    if not waiting:
        sys.exit(f"{options.directory} has no files named like 2024-01-31.csv.")
    first = options.first or day_of(waiting[0]) + timedelta(days=1)
    days = [first + timedelta(days=n) for n in range(options.backfill + options.nights)]
    drop, workspace = directory / "drop", Workspace(directory / "workspace")
    drop.mkdir()
    models = options.models and options.models.split(",")
    config = load_config(options.config, source=str(drop), models=models)

    def deliver_files(before: date) -> None:
        while waiting and day_of(waiting[0]) < before:
            shutil.copy(waiting.pop(0), drop)

    runs = []
    if past := days[: options.backfill]:
        deliver_files(past[-1])
        runs += jobs.backfill(workspace, config, Runner(), past[0], past[-1])
    for day in days[options.backfill :]:
        deliver_files(day)
        night = get_start_of_day(day, config.timezone) + timedelta(hours=2)
        runs += jobs.nightly(workspace, config, Runner(), scheduled_at=night)
        print(day, runs[-1].manifest.status, file=sys.stderr)
    return runs


def reported_and_realised(runs: list[Run]) -> str:
    """Compares each run's held-out nDCG with what the next run measured for its lists."""
    pairs = [
        (
            run.get_metric(run.manifest.config.models[0], HELD_OUT_NDCG),
            after.get_metric(SERVED, "realised_ndcg"),
        )
        for run, after in pairwise(runs)
    ]
    if not (pairs := [pair for pair in pairs if all(pair)]):
        return "No run has both a held-out and a realised nDCG."
    weights = [realised.users for _, realised in pairs]
    reported, realised = (fmean([pair[k].value for pair in pairs], weights) for k in (0, 1))
    agree = sum(abs(a.value - b.value) <= hypot(a.margin or 0, b.margin or 0) for a, b in pairs)
    return (
        f"nDCG: {reported:.4f} reported and {realised:.4f} realised, over {sum(weights):,} visits. "
        f"They agree within their 95% intervals on {agree} of {len(pairs)} nights."
    )


def report(runs: list[Run]) -> int:
    """Gives the number of false gates."""
    for kind in "backfill", "scheduled":
        times = [sum(s.seconds for s in run.stages) for run in runs if run.manifest.kind == kind]
        if times:
            print(f"{kind}: {len(times)} runs, median {median(times):.1f} s")
    checks = [(run.manifest.as_of, check) for run in runs for check in run.checks]
    for name in dict.fromkeys(check.name for _, check in checks):
        counts = Counter(check.status for _, check in checks if check.name == name)
        print(f"  {name:22} {', '.join(f'{n} {status}' for status, n in sorted(counts.items()))}")
    if quiet := [c for _, c in checks if c.name == "freshness" and c.value is not None]:
        print("The quietest night:", max(quiet, key=lambda check: check.value or 0).detail)
    print(reported_and_realised(runs))
    failed = [(day, check) for day, check in checks if check.status == "failed"]
    for day, check in failed:
        print(f"{day} {check.name}: {check.detail}")
    print(f"False gates: {len(failed)}")
    return len(failed)


def plot(runs: list[Run], path: Path) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    for kind in "backfill", "scheduled":
        points = [
            (run.manifest.as_of, metric.value, metric.margin or 0)
            for run in runs
            for metric in run.metrics
            if run.manifest.kind == kind and metric.metric == "realised_ndcg"
        ]
        if points:
            days, values, margins = zip(*points, strict=True)
            axes.errorbar(days, values, margins, fmt="o", markersize=4, elinewidth=0.6, label=kind)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    model = runs[-1].manifest.config.models[0]
    axes.set(ylabel="nDCG@10, 95% interval", ylim=(0, None))
    axes.set_title(f"The {model} lists of the day before, against what users then did")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--first", type=date.fromisoformat, help="the first date to run")
    parser.add_argument("--backfill", type=int, default=60, metavar="DAYS")
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--models", metavar="A,B")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        runs = replay(options, Path(directory))
        false_gates = report(runs)
        if options.plot:
            plot(runs, options.plot)
    sys.exit(bool(false_gates))


if __name__ == "__main__":
    main()
