"""The manual says what the code does."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from builders import BOOKSHOP

from recsys_tasks.config.loading import load_config

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_config_page_is_current_and_its_example_is_valid(tmp_path):
    assert (DOCS / "config.md").read_text() == runpy.run_path(str(DOCS / "reference.py"))["page"]()
    (tmp_path / "recsys.toml").write_text(blocks("config.md", "toml")[0])
    assert load_config(tmp_path / "recsys.toml").rules.category_cap[0].limit == 3


def test_the_examples_of_the_lists_page_are_valid(tmp_path):
    (tmp_path / "recsys.toml").write_text("\n".join(blocks("lists.md", "toml")))
    assert load_config(tmp_path / "recsys.toml").lists["home"].rows == 5


def test_the_python_page_runs_without_prefect(tmp_path):
    shutil.copytree(BOOKSHOP, tmp_path / "data")
    checks = """
import sys
assert lists.height == 20 and ratings["predicted_rating"].is_between(1, 5).all()
assert home.height == 6 and for_a_visitor.height == 10
assert compared["ndcg"][0] > 1.5 * compared["ndcg"][1]
assert "prefect" not in sys.modules
"""
    (tmp_path / "notebook.py").write_text("\n".join([*blocks("python.md", "python"), checks]))
    subprocess.run([sys.executable, "notebook.py"], cwd=tmp_path, check=True)
