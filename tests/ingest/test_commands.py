"""`recsys check` and `recsys init`."""

import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from recsys_pipelines.cli.commands.check_input import check, init
from recsys_tasks.errors import InputError


@pytest.fixture(autouse=True)
def shop(intake, monkeypatch):
    rows = "1,A,view\n" * 200 + "2,,view\n,B,view\n"
    intake.write("2024-01-01.csv", "Customer ID,SKU,Action\n" + rows)
    intake.write("products.csv", "sku,name\nA,Mug\n")
    intake.write("notes.txt", "Ask before sharing\n")
    monkeypatch.chdir(intake.directory.parent)


def call(command, *arguments) -> str:
    return " ".join(CliRunner().invoke(command, arguments, catch_exceptions=False).output.split())


def test_check_accounts_for_everything_and_writes_nothing():
    shown = call(check, "source")
    assert "interactions 201 1 user = Customer ID, item = SKU, event = Action" in shown
    assert "200 events, 1 anonymous" in shown
    assert "2024-01-01.csv 202 no item id 2,,view" in shown
    assert "Not used: notes.txt" in shown
    assert not Path("workspace").exists()


def test_check_leaves_out_erased_users(intake):
    intake.run()
    intake.erase("2")
    assert "2,,view" not in call(check)


def test_init_writes_a_config_that_reads_the_same(intake):
    Path("settings").mkdir()
    call(init, "source", "--config", "settings/shop.toml")
    config = tomllib.loads(Path("settings/shop.toml").read_text())
    assert config["source"] == "../source"
    assert config["input"]["interactions"]["user"] == "Customer ID"
    assert config["event_weights"] == {"view": 1}
    intake.write("2024-01-02.csv", "Customer ID,SKU,Action\n3,A,view\n")
    assert "201 events" in call(check, "--config", "settings/shop.toml")


def test_init_overwrites_nothing():
    Path("recsys.toml").write_text('timezone = "Asia/Tokyo"\n')
    with pytest.raises(InputError, match="exists"):
        call(init, "source")
    assert 'timezone = "Asia/Tokyo"' in call(init, "source", "--stdout")
    assert Path("recsys.toml").read_text() == 'timezone = "Asia/Tokyo"\n'


def answer_init(*answers: str) -> str:
    arguments = ["log.csv", "--interactive"]
    result = CliRunner().invoke(init, arguments, "\n".join(answers) + "\n", catch_exceptions=False)
    return result.stderr


def test_init_asks_previews_and_writes_the_answers():
    Path("log.csv").write_text("ann,x1,01/02/2024,5\nbob,x2,03/02/2024,2\nann,x2,04/02/2024,4\n")
    output = answer_init("column_1", "99", "1", "1", "true", "y")
    assert "column_1 2 distinct in 3 rows: ann | bob" in " ".join(output.split())
    assert "Give a number from 1 to" in output
    assert "User ann gave item x1 a rating of 5 on 2024-02-01 00:00 UTC." in output
    assert "3 events" in call(check)


def test_init_corrects_a_role_after_the_preview():
    Path("log.csv").write_text("user_id,email,sku\n1,a@example.com,A\n2,a@example.com,B\n")
    assert "User a@example.com interacted with item A." in answer_init("n", "user", "email", "y")
    assert (
        tomllib.loads(Path("recsys.toml").read_text())["input"]["interactions"]["user"] == "email"
    )


def test_init_without_terminal_writes_nothing_if_unclear():
    Path("log.csv").write_text("a,b\nx,y\n")
    with pytest.raises(InputError, match="No column identifies a user"):
        call(init, "log.csv")
    assert not Path("recsys.toml").exists()
