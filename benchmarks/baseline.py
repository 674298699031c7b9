"""The core job as a plain script on fast public libraries: the time to beat.

    python benchmarks/baseline.py FOLDER OUT.duckdb

ALS with 64 factors and TF-IDF through 100 neighbours; 20 items for each user and each item. It
trains on ratings from 3.5, and has no orchestration, validation, reasons or gates.
"""

import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import similaripy
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

TOP = 20


def main(directory, output):
    events = pl.read_csv(sorted(directory.glob("ratings*/*.csv")) or directory / "ratings.csv")
    events.write_parquet(output.with_suffix(".parquet"))
    films = pl.read_csv(directory / "movies.csv").sort("movieId")
    people = events["userId"].unique().sort()
    places = (
        people.search_sorted(events["userId"]),
        films["movieId"].search_sorted(events["movieId"]),
    )
    stars = events["rating"].cast(pl.Float32).to_numpy()
    rated = sparse.csr_matrix((stars, tuple(map(np.asarray, places))), (len(people), films.height))
    likes = rated.copy()
    likes.data[likes.data < 3.5] = 0
    likes.eliminate_zeros()

    with duckdb.connect(output) as db, threadpool_limits(1, "blas"):

        def save(name, owners, row, column, score):
            table = pl.DataFrame(
                {"id": owners[row], "item": films["movieId"][column], "score": score}
            )
            table = table.with_columns(
                rank=pl.col("score").rank("ordinal", descending=True).over("id")
            )
            db.from_arrow(table.filter(pl.col("rank") <= TOP).to_arrow()).create(name)

        def save_grid(name, owners, columns, scores):
            save(name, owners, np.arange(columns.size) // TOP, columns.ravel(), scores.ravel())

        model = AlternatingLeastSquares(64, 10, random_state=0)
        model.fit(likes, show_progress=False)
        save_grid("als_users", people, *model.recommend(np.arange(len(people)), rated, TOP))
        near = model.similar_items(np.arange(films.height), TOP + 1)
        save_grid("als_items", films["movieId"], *(part[:, 1:] for part in near))

        text = films["title"] + " " + films["genres"] + " " + films["overview"]
        terms = TfidfVectorizer(stop_words="english", dtype=np.float32).fit_transform(text)
        same = sparse.eye(films.height, format="csr")
        links = similaripy.dot_product(
            terms, terms.T, k=100, filter_cols=same, verbose=False
        ).tocoo()
        save("tfidf_items", films["movieId"], links.row, links.col, links.data)
        best = similaripy.dot_product(
            likes, links.tocsr(), k=TOP, filter_cols=rated, verbose=False
        ).tocoo()
        save("tfidf_users", people, best.row, best.col, best.data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
