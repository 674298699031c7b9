import html
import re
import shutil
from datetime import date
from pathlib import Path
from unittest.mock import Mock

import pytest
from builders import BOOKSHOP

from recsys_tasks.models.registry import MODELS
from recsys_tasks.workspace.run import get_current_time
from recsys_tasks.workspace.stage_log import Metric, ModelChoice, StageLog
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse import after_publish
from recsys_warehouse.report import charts
from recsys_warehouse.report.headline import against_best_sellers
from recsys_warehouse.report.page import MODEL_TEXTS
from recsys_warehouse.report.results import Night

FAST = "--direct", "--models", "als,tfidf"
# The elements that stick out of their card or of the page, or that hide some of their content.
CLIPPED = """[...document.querySelectorAll('main *')].filter(each => {
    const card = each.parentElement.closest('.card, .tile') || document.body;
    const [box, room] = [each, card].map(it => it.getBoundingClientRect());
    const isWider = each.scrollWidth > each.clientWidth;
    const scrolls = isWider && getComputedStyle(each).overflowX != 'visible';
    return box.width && (scrolls || box.left < room.left - 1 || box.right > room.right + 1);
}).map(each => each.outerHTML.slice(0, 200))"""


def path_of(recsys, *run):
    return Path(recsys("report", *run).out.strip())


def words(path):
    page = re.sub(r"(?s)<style>.*?</style>", "", path.read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_every_run_leaves_a_small_report_of_its_own_figures(bookshop):
    reports = sorted(bookshop.workspace.glob("runs/*/report.html"))
    assert len(reports) == 3 and [path_of(bookshop), path_of(bookshop, 1)] == reports[::-2]
    assert reports[-1].stat().st_size < 100_000
    text = words(reports[-1])
    assert re.search(
        r"This run is being served Served since [\d :-]+ UTC. No exports are set", text
    )
    assert "Rows listed 2,400 for 240 users" in text
    ((ours,), (theirs,)) = bookshop.sql(
        """select value from metrics where metric in ('realised_ndcg', 'best_sellers_ndcg')
        and as_of = '2026-06-30' order by metric desc"""
    )
    assert f"what users like next {ours / theirs:.1f} times as well as best sellers" in text
    assert not re.search(r"nDCG|\b(als|tfidf)\b", text.partition("Sample lists They")[0])
    assert "No longer served: another run replaced it Run 3" in words(reports[1])
    ((pairs, fives),) = bookshop.sql(
        "select count(*), count(*) filter (rating = 5) from user_items"
    )
    assert f"Sparsity is {1 - pairs / (240 * 60):.3%}" in text and f"5: {fives} " in text
    rated = [title for (title,) in bookshop.sql("select title from items order by bayesian_rating")]
    assert f"Best rated Item Ratings Mean Bayesian {rated[-1]}" in text
    assert f"Worst rated Item Ratings Mean Bayesian {rated[0]}" in text
    for day, value in bookshop.sql("select as_of, value from metrics where metric = 'turnover'"):
        assert f"{day}: {value:.1%}" in text
    assert "2026-06-30" not in words(reports[1]).partition("That was so at")[2]


def test_sample_users_show_their_served_lists(bookshop):
    samples = re.findall(
        r"for user (\d+) a .*? Listed (.*?) From their history (.*?)(?=Recom|For a)",
        words(path_of(bookshop)),
    )
    assert len(samples) == 3
    for user, shown, history in samples:
        rows = f"select title || ' ' || reason from titled_recommendations where user_id = {user}"
        assert shown.startswith(
            " ".join(row for (row,) in bookshop.sql(f"{rows} order by rank limit 5"))
        )
        named = bookshop.sql(
            f"""select distinct title
            from recommendations join items on items.item_id = because_item_id
            where user_id = {user} and rank <= 5"""
        )
        assert history.count("behind a reason") == len(named) > 0
        assert all(f"{title} 2026" in history for (title,) in named)


def test_a_deleted_report_is_made_again_from_what_is_kept(bookshop):
    first = Workspace(bookshop.workspace).list_runs()[0]
    (first.directory / "report.html").unlink()
    shutil.rmtree(first.tables / "items")
    text = words(path_of(bookshop, first.run_id))
    assert "as of 2026-05-01" in text and "no longer kept" in text and "Gates" in text


def test_held_out_figures_stand_side_by_side(awkward):
    figures = {"als": 0.25, "popular": 0.125, "svd": 0.25, "ease": 0.25}
    metrics = [
        Metric(model=model, metric="held_out_ndcg", value=value, margin=0.01, users=77)
        for model, value in figures.items()
    ]
    Workspace(awkward.workspace).list_runs()[0].log(
        StageLog(
            stage="x",
            started_at=get_current_time(),
            metrics=metrics,
            choice=ModelChoice(model="als", chosen="ease"),
        )
    )
    path_of(awkward).unlink()
    text = words(path_of(awkward))
    for shown in (
        "als makes the lists Learns tastes[^0]+ nDCG 0.2500 ± 0.0100",
        "popular Best sellers[^0]+ 0.1250 ± 0.0100",
        "ease its choice [^0]+ 0.2500",
        "77 users",
        "2.0 times as well as best sellers, and it is too early",
    ):
        assert re.search(shown, text)


def test_bare_events_then_a_refusal_then_a_failure(recsys):
    events = [f"{user},{(user + step) % 9}\n" for user in range(20) for step in range(3)]
    recsys.write("data/events.csv", "user_id,item_id\n" + "".join(events))
    recsys("run", "data", *FAST, "--top-n", 3)
    text = words(path_of(recsys))
    assert "The long tail" in text and re.search("From their history item ", text)
    assert not re.search("Ratings|Activity|Best rated|None", text)

    recsys.write("data/events.csv", "user_id,item_id\n" + "".join(events[:9]))
    recsys("run", "data", *FAST, "--top-n", 3, "--full-refresh", code=3)
    (report,) = recsys.workspace.glob("runs/00002-*/report.html")
    assert re.search(
        "Not served: this run was refused Run 1, .{0,99} failed input_size .{0,30} is 9 ",
        words(report),
    )

    recsys.write("data/events.csv", "colour\nred\n")
    recsys("run", "data", *FAST, "--full-refresh", code=2)
    assert "Not served: this run did not finish" in words(path_of(recsys))


def test_a_catalogue_alone(recsys):
    titles = "red apple", "green apple", "red pear", "green pear"
    rows = "".join(f"{number},{title}\n" for number, title in enumerate(titles))
    recsys.write("data/items.csv", "item_id,title\n" + rows)
    recsys("run", "data", *FAST)
    text = words(path_of(recsys))
    assert "No user has a list" in text and "Neighbours by tfidf green apple" in text


def test_a_report_that_cannot_be_written_does_not_fail_the_job(awkward, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    warnings, workspace = [], Workspace(awkward.workspace)
    monkeypatch.setattr("recsys_tasks.common.files.write_text", full)
    monkeypatch.setattr(
        after_publish.log, "warning", lambda text, *parts: warnings.append(text % parts)
    )
    after_publish.deliver(workspace, workspace.list_runs(), ())
    assert "No space left" in warnings[0]


def banner(recsys, *run):
    """The banner's colour and words."""
    page = path_of(recsys, *run).read_text(encoding="utf-8")
    return re.search(r'<header class="card (\w+)', page)[1], words(path_of(recsys, *run)).partition(
        "That was"
    )[0]


def test_the_banner_after_a_failed_export_a_backfill_a_failed_publish_and_a_rollback(
    recsys, monkeypatch
):
    ratings = (BOOKSHOP / "ratings.csv").read_text()
    recsys.write(
        "data/ratings.csv",
        ratings + ",1,4,2026-05-01 10:00:00\n" * 2 + "1,2,four,2026-05-01 10:00:00\n",
    )
    recsys.write(
        "recsys.toml", 'source = "data"\nmodels = ["popular"]\n[[exports]]\nto = "out/x.csv"'
    )
    blocker = recsys.write("out", "")
    recsys("run", "--direct", code=5)
    tone, text = banner(recsys)
    assert tone == "failed" and "served, but an export failed" in text and "x.csv" in text
    blocker.unlink()
    report = path_of(recsys)
    recsys("export")
    assert "All exports worked" in words(report) and banner(recsys)[0] == "passed"
    since = re.search("since .{20}", words(report))[0]

    recsys("backfill", "--from", "2026-05-01", "--to", "2026-05-01", "--direct")
    tone, text = banner(recsys)
    assert (
        tone == "skipped"
        and "Not served: a backfill" in text
        and f"is being served {since}" in text
    )
    rows = ratings.splitlines()[1:]
    used = sum(row.split(",")[3] < "2026-05-01" for row in rows)
    for run, expected in (1, [len(rows), 2, 1]), (2, [used, 2, 1, len(rows) - used]):
        table = re.search(r'(?s)id="rows">.*?</table>', path_of(recsys, run).read_text())[0]
        counts = [int(each.replace(",", "")) for each in re.findall(r"<td>([\d,]+)", table)]
        assert counts == [len(rows) + 3, *expected]

    with monkeypatch.context() as patch:
        patch.setattr(
            "recsys_warehouse.release.build", Mock(side_effect=OSError(28, "No space left"))
        )
        recsys("run", "--direct", code=1)
    tone, text = banner(recsys)
    assert tone == "failed" and "Not served: publishing failed" in text and "Run 1," in text

    recsys("run", "--direct")
    assert "No longer served" in words(report)
    recsys("rollback")
    assert "This run is being served" in words(report) and "rolled back" in banner(recsys)[1]


def test_charts_are_spaced_by_date():
    days = [date(2026, 1, 1), date(2026, 1, 2), date(2026, 1, 11)]
    svg = charts.get_runs_by_date("", "", days, {"line": [1, 2, 3]}, "{}").svg
    first, second, last = map(float, re.findall(r'cx="([\d.]+)"', svg))
    assert (second - first) / (last - first) == pytest.approx(0.1, abs=0.001)


@pytest.mark.parametrize(
    ("ours", "margin", "ending"),
    [
        (
            [0.2, 0.2, 0.3, 0.3],
            0.01,
            "3.0 times as well as best sellers, and that is rising, from 2.0 times.",
        ),
        ([0.3, 0.2], 0.01, "and that is falling, from 3.0 times."),
        ([0.2, 0.3], 0.05, "could be tested), and that is neither clearly rising nor falling."),
        ([0.2, 0.9], 0.15, "too early to say whether that is rising."),
    ],
)
def test_the_headline_claims_no_trend_from_noise(ours, margin, ending):
    def night(value):
        metrics = [Metric(model="served", metric="rows", value=1)] + [
            Metric(model=model, metric="held_out_ndcg", value=each, margin=margin, users=50)
            for model, each in {"hybrid": value, "popular": 0.1}.items()
        ]
        return Night(None, 0, None, {(each.model, each.metric): each for each in metrics})

    assert against_best_sellers(list(map(night, ours)), "hybrid").endswith(ending)


def test_every_model_is_explained():
    assert set(MODELS) <= set(MODEL_TEXTS)


def test_no_such_run(recsys, awkward):
    assert "no finished run" in recsys("report", code=2).err
    assert "'7'" in awkward("report", 7, code=2).err


def test_in_a_browser_it_is_offline_fits_a_phone_and_titles_stay_text(bookshop, awkward, titles):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        reports = [path_of(recsys).as_uri() for recsys in (bookshop, awkward)]
        for report in reports:
            page.goto(report)
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            for link in page.locator("nav a").all():
                assert page.locator(f"h2{link.get_attribute('href')}").count() == 1
            for width in 1280, 700, 480, 320:
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(CLIPPED) == []
            assert page.locator(".bar rect").first.bounding_box()["width"] > 5
        assert titles["html"] in page.inner_text("main")
        assert page.locator("script, img").count() == 0
        assert events == reports
