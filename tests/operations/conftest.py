import shutil

import pytest
from feeds import CATALOGUE, CONFIG, HISTORY, STOCK, deliver


@pytest.fixture(scope="session")
def first_night(new_recsys):
    recsys = new_recsys()
    recsys.write("recsys.toml", CONFIG)
    for name, rows in {"events.csv": HISTORY, "items.csv": CATALOGUE, "stock.csv": STOCK}.items():
        deliver(recsys, name, rows)
    recsys("run", "--direct")
    return recsys.directory


@pytest.fixture
def shop(first_night, recsys):
    """A copy of the shop of `feeds.py` after its first run."""
    shutil.copytree(first_night, recsys.directory, symlinks=True, dirs_exist_ok=True)
    return recsys
