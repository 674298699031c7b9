"""Time the exports, `evaluate --lists` and `experiment`, on a workspace that has run.

python benchmarks/hand_over.py WORKSPACE --from DATE [--redis URL] [--postgres URL]

The workspace needs a hold-out group. The keys and the table `bench` on those servers are replaced.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from timing import RECSYS, measure, timed

TREATED = "select user_id, item_ids from user_lists where not holdout"
REVERSED = f"select user_id, list_reverse(item_ids) as item_ids from ({TREATED})"
NIGHTS = {"first night": TREATED, "no row changed": TREATED, "every row changed": REVERSED}


@contextmanager
def longest_wait(url):
    """Prints the longest time that a reader of the Redis server waited meanwhile."""
    import redis

    client, waits, is_done = redis.Redis.from_url(url, socket_timeout=600), [], threading.Event()

    def read():
        while not is_done.is_set():
            waits.append(timed(client.get, "bench:1")[1])
            time.sleep(0.01)

    (reader := threading.Thread(target=read)).start()
    try:
        yield
    finally:
        is_done.set()
        reader.join()
    print(f"  {'a reader waited':44} {max(waits):6.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workspace")
    parser.add_argument("--from", dest="first", required=True)
    parser.add_argument("--redis")
    parser.add_argument("--postgres")
    options = parser.parse_args()

    def report(label, *arguments):
        seconds, gigabytes = measure(RECSYS, *arguments, "--workspace", options.workspace)
        print(f"  {label:44} {seconds:6.1f} s {gigabytes:5.1f} GB", flush=True)

    with tempfile.TemporaryDirectory() as directory:
        lists = Path(directory, "old.parquet")
        report(
            "export a query as Parquet", "export", "from recommendations where rank <= 10", lists
        )
        report("evaluate", "evaluate", "--models", "als")
        report("evaluate --lists", "evaluate", "--models", "als", "--lists", lists)
    report("experiment", "experiment", "--from", options.first)
    for name, url in ("Redis", options.redis), ("PostgreSQL", options.postgres):
        for night, query in NIGHTS.items() if url else ():
            with longest_wait(url) if name == "Redis" else nullcontext():
                report(f"{name}, {night}", "export", query, url, "--into", "bench")


if __name__ == "__main__":
    main()
