import csv
import io
import json
import subprocess
import sys

import click
import pytest

from recsys_pipelines.terminal import print_table

MAIN = [sys.executable, "-c", "from recsys_pipelines.cli.main import main; main()"]


def as_json(recsys, query):
    return json.loads(recsys("sql", query, "--format", "json").out, parse_constant=pytest.fail)


def as_csv(recsys, query):
    return list(csv.reader(io.StringIO(recsys("sql", query, "--format", "csv").out, newline="")))


def test_json_keeps_text_ids_and_order(awkward, titles):
    rows = as_json(awkward, "select item_id, title from items order by item_id desc")
    assert [tuple(row.values()) for row in rows] == sorted(titles.items(), reverse=True)
    assert as_json(awkward, "from items limit 0") == []


def test_json_is_valid_whatever_the_types(awkward):
    query = "select 0.1::float a, 1.5 a, ['nan'::double] b, -8845298781299428018 c"
    assert as_json(awkward, query) == [
        {"a": 0.1, "a_2": 1.5, "b": [None], "c": -8845298781299428018}
    ]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_times_with_a_zone_are_shown_in_utc(awkward, form):
    out = awkward("sql", "select timestamptz '2024-01-01 12:00:00+02' t", "--format", form).out
    assert "2024-01-01 10:00:00+00" in out


def test_csv_holds_no_formula_and_keeps_numbers(awkward):
    query = r"""select '=1' "@a", ' +1' b, '-2+3' c, '-12' d, -1e-7 e, 'x' || chr(13) || '=1' f"""
    assert as_csv(awkward, query) == [
        ["'@a", "b", "c", "d", "e", "f"],
        ["'=1", "' +1", "'-2+3", "-12", "-1e-07", "x\r=1"],
    ]


def test_a_table_shows_markup_and_control_codes_as_text(awkward):
    out = awkward("sql", "select title from items where item_id = 'markup'").out
    assert r"[bold red]Loud[/] :smile: \x1b[2J\u202e second line" in out


def test_a_narrow_terminal_wraps_a_table_and_shows_markup_as_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["title"], [["[red]Loud[/] \x1b[2J and then a good many more words"]])
    lines = click.unstyle(capsys.readouterr().out).splitlines()
    assert max(map(len, lines)) <= 30 and lines[2].startswith(r"[red]Loud[/] \x1b[2J")


def test_a_long_table_is_cut_and_says_so(awkward):
    shown = awkward("sql", "from range(1500)")
    assert shown.out.split()[-1] == "999" and "first 1,000 rows" in shown.err
    assert len(as_csv(awkward, "from range(25000)")) == 25_001


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("show tables", "user_lists"),
        ("describe recommendations;", "because_item_id"),
        ("explain from items", "physical_plan"),
        ("pivot metrics on model using first(value) group by metric", "tfidf"),
    ],
)
def test_other_statements_that_read(awkward, query, expected):
    assert expected in awkward("sql", query).out


@pytest.mark.parametrize(
    "query",
    [
        "delete from items",
        "create table mine as select 1",
        "copy items to 'copied.csv'",
        "explain analyze copy items to 'copied.csv'",
        "copy (pivot metrics on model) to 'copied.csv'",
        "select 1; copy items to 'copied.csv'",
        "attach 'copied.db'",
        "",
    ],
)
def test_writes_are_refused(awkward, query):
    assert "only reads" in awkward("sql", query, code=2).err
    assert not list(awkward.directory.glob("copied.*"))


@pytest.mark.parametrize(
    ("query", "cause"),
    [("selec 1", "syntax"), ("from nowhere", "nowhere"), ("select title::int from items", "INT")],
)
def test_an_sql_error_exits_2_and_prints_no_rows(awkward, query, cause):
    failed = awkward("sql", query, "--format", "csv", code=2)
    assert cause in failed.err and failed.out == ""


@pytest.mark.parametrize(
    "command", [["sql", "select 1"], ["show", "user", "1"], ["export", "items", "items.csv"]]
)
def test_no_warehouse_yet(recsys, command):
    assert "no warehouse" in recsys(*command, code=2).err
    assert not list(recsys.directory.iterdir())


@pytest.mark.parametrize("query", ["from range(1000000)", "select 1"])
def test_a_closed_pipe_is_quiet(awkward, query):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*MAIN, "sql", query, "--format", "csv"], cwd=awkward.directory, **pipes
    ) as p:
        p.stdout.close()
        assert p.stderr.read() == b""


@pytest.mark.parametrize("command", [["sql", "from items"], ["show", "item", "matrix"]])
def test_queries_import_nothing_slow(awkward, command):
    timed = [sys.executable, "-X", "importtime", *MAIN[1:], *command]
    log = subprocess.run(timed, cwd=awkward.directory, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in log.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"numpy", "pandas", "polars", "prefect", "pyarrow", "pydantic"}
