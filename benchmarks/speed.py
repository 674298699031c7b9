"""The whole job against the baseline script, as whole processes through a running Prefect server.

    python benchmarks/speed.py film-10m film-25m shop-10m [--seed N] [--models als,tfidf ...]

"Next night" is the same source with the newest 1% of its events arriving as a new file.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from generate import SHAPES
from timing import RECSYS, measure, prefect_server

from recsys_tasks.workspace.workspace import Workspace

HERE = Path(__file__).parent


def compare(shape, options, directory):
    data = directory / "data"
    measure(sys.executable, HERE / "generate.py", shape, data, "--seed", options.seed)
    baseline = float("nan")
    if not options.alone:
        baseline, peak = measure(
            sys.executable, HERE / "baseline.py", data, directory / "peer.duckdb"
        )
        print(f"{shape:10} {'baseline':30} {baseline:6.1f} s {'':11} {peak:4.1f} GB", flush=True)
    for models in options.models:
        for night in ["first night", "next night"][: 1 if options.alone else 2]:
            if night == "next night":
                shutil.copy(data.with_suffix(".next.csv"), data / "ratings" / "next.csv")
            arguments = "run", data, "--models", models, "--workspace", directory / "out"
            seconds, peak = measure(RECSYS, *arguments, *["--direct"] * options.direct)
            label, ratio = f"{models}, {night}", baseline / seconds
            print(
                f"{shape:10} {label:30} {seconds:6.1f} s {ratio:5.2f} times {peak:4.1f} GB",
                flush=True,
            )
            if options.stages:
                print(stage_times(directory / "out"), flush=True)
        (data / "ratings" / "next.csv").unlink(missing_ok=True)
        shutil.rmtree(directory / "out")


def stage_times(workspace):
    """The last run's. Stages that ran at the same time overlap."""
    seconds = Counter()
    for stage in Workspace(workspace).list_runs()[-1].stages:
        seconds[re.sub(r" \d+ of \d+", "", stage.stage)] += stage.seconds
    return "    " + ", ".join(f"{name} {each:.0f}" for name, each in seconds.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", nargs="+", default=["als,tfidf", "hybrid,als,tfidf"])
    parser.add_argument("--stages", action="store_true", help="print each stage's seconds")
    parser.add_argument("--direct", action="store_true", help="without Prefect")
    parser.add_argument("--alone", action="store_true", help="first nights only, with no baseline")
    options = parser.parse_args()
    with prefect_server():
        for shape in options.shapes:
            with tempfile.TemporaryDirectory() as directory:
                compare(shape, options, Path(directory))


if __name__ == "__main__":
    main()
