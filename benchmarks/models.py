"""Time a first night of each model alone, as a whole process.

    python benchmarks/models.py FOLDER [MODEL ...]

`semantic` is given random word vectors as long as its sentence model's, which leaves out only the
first night's embedding.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import RECSYS, measure

from recsys_tasks.data.terms import tokenise
from recsys_tasks.models.registry import MODELS
from recsys_tasks.workspace.workspace import Workspace


def main(source, names):
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        texts = pl.read_csv(source / "movies.csv").select(text="overview").with_row_index("row")
        words = tokenise(texts).select(pl.col("word").unique().sort())
        vectors = pl.DataFrame(np.random.default_rng(0).normal(size=(words.height, 384)).round(3))
        words.hstack(vectors).write_csv(
            directory / "words.txt", include_header=False, separator=" "
        )
        (config := directory / "recsys.toml").write_text(
            'model.semantic.word_vectors = "words.txt"'
        )
        for name in names:
            options = "--workspace", directory / "out", "--config", config, "--models", name
            seconds, peak = measure(RECSYS, "run", source, "--direct", *options)
            stages = Workspace(directory / "out").served().stages
            (fit,) = (entry.seconds for entry in stages if entry.stage == f"fit {name}")
            print(
                f"{name:13} {seconds:4.0f} s, of which fit {fit:4.0f} s {peak:4.1f} GB", flush=True
            )
            shutil.rmtree(directory / "out")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [name for name in MODELS if name != "hybrid"])
