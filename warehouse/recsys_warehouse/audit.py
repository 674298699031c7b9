"""Checks the integrity of a run's lists. Each audit is a query for bad rows, in `audits/`."""

from collections import Counter
from pathlib import Path

from recsys_tasks import tables
from recsys_tasks.tables import ListTable
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import INTEGRITY, Check
from recsys_warehouse.audit_views import AuditViews
from recsys_warehouse.connection import in_memory

QUERIES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(Path(__file__).parent.glob("audits/*.sql"))
}
SHORT = "short_lists"
SHORT_QUERY = """select (select count(*) from users where not suppressed) - count(*)
    from lists where rank = getvariable('top_n')"""


def applicable_audits(table: ListTable, has_conditions: bool = False) -> list[str]:
    """Returns the names of the audits that a table of lists must pass."""
    applies = {
        "users": table.is_for_users,
        "seen": table.is_for_users,
        "own": table.kind in ("buy_again", "still_interested"),
        "conditions": has_conditions,
        "reasons": table.has_reasons,
        "neighbours": "item_id" in table.keys,
        "rows": "row_rank" in table.keys,
    }
    return [name for name in QUERIES if applies.get(name, True)]


def audit(run: Run, shard: int) -> Counter[str]:
    """Returns the number of bad rows that each audit finds in one shard's lists.

    Each Parquet part is audited separately. A part holds whole lists, and that keeps DuckDB's hash
    tables small. The lists that belong to no user are shared out among the shards.
    """
    manifest, users = run.manifest, run.list_parts(tables.USERS)
    name, parts = (
        users[shard].stem,
        [(each, part) for each in run.lists for part in run.list_parts(each)],
    )
    own = [(each, part) for each, part in parts if each.is_for_users and part.stem.endswith(name)]
    others = [(each, part) for each, part in parts if not each.is_for_users][shard :: len(users)]
    bad: Counter[str] = Counter()
    with in_memory(run.temporary_directory / f"spill-{name}", manifest.config.memory_gb) as db:
        views = AuditViews(db, run, name, [part for _, part in own])
        for table, part in own + others:
            top_n = manifest.lists[table.name].top_n if table.kind else manifest.config.top_n
            db.execute(f"set variable top_n = {top_n}")
            views.select(table, part)
            for each in applicable_audits(table, bool(views.conditions_of(table))):
                bad[each] += db.sql(QUERIES[each]).count("*").fetchall()[0][0]
            if table == tables.RECOMMENDATIONS:
                bad[SHORT] = db.sql(SHORT_QUERY).fetchall()[0][0]
    return bad


def audit_checks(run: Run, by_shard: list[Counter[str]]) -> list[Check]:
    """Returns the run's checks, from what `audit` has found in each shard."""
    bad, top_n = sum(by_shard, Counter()), run.manifest.config.top_n
    checks = [
        Check(
            name=f"{INTEGRITY}_{name}",
            status="failed" if bad[name] else "passed",
            value=bad[name],
            threshold=0,
            detail=query.splitlines()[0].removeprefix("-- ")
            + f" {bad[name]:,} break this." * bool(bad[name]),
        )
        for name, query in QUERIES.items()
    ]
    detail = f"{bad[SHORT]:,} users have fewer than {top_n} items left to recommend."
    short = Check(
        name=SHORT, status="warning" if bad[SHORT] else "passed", value=bad[SHORT], detail=detail
    )
    return [*checks, short]
