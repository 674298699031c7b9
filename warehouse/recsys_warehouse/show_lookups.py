"""The lookups behind `recsys show`."""

from duckdb import DuckDBPyConnection

from recsys_tasks.common.sql import literal
from recsys_tasks.tables import NAMED
from recsys_warehouse.queries import table_names

NORMALISED_TEXT = "lower(strip_accents(replace({}, '''', '')))"
WORDS = r"regexp_extract_all({}, '[\pL\pN]+')"


def known_id(db: DuckDBPyConnection, kind: str, text: str) -> int | str | None:
    """Returns the id of the "user" or "item" that is written as `text`, or None if unknown.

    The id has the warehouse's own type, which keeps later lookups quick.
    """
    rows = db.sql(f"select {kind}_id from {kind}s where {kind}_id::varchar = {literal(text)}")
    return next((row[0] for row in rows.fetchall()), None)


def recent_likes(db: DuckDBPyConnection, user: object) -> list[str]:
    """Returns the titles of the five items that the user liked most recently."""
    rows = db.sql(
        f"""select coalesce(title::varchar, item_id::varchar)
        from user_items join (select item_id, title from items) using (item_id)
        where user_id = {literal(user)} and liked
        order by last_at desc, rating desc, weight desc, item_id limit 5"""
    )
    return [title for (title,) in rows.fetchall()]


def recommendations(db: DuckDBPyConnection, user: object) -> list[tuple]:
    """Returns the user's list as rows of (rank, item_id, title, score, model, reason)."""
    return db.sql(
        f"""select r.rank, item_id, title, r.score, r.model, r.reason
        from recommendations r join items using (item_id)
        where r.user_id = {literal(user)} order by r.rank"""
    ).fetchall()


def neighbours(db: DuckDBPyConnection, item: object, limit: int) -> list[tuple]:
    """Returns each model's first neighbours as rows of (model, rank, item_id, title, score)."""
    return db.sql(
        f"""select s.model, s.rank, similar_item_id, title, s.score
        from similar_items s join items on items.item_id = similar_item_id
        where s.item_id = {literal(item)} and s.rank <= {limit} order by s.model, s.rank"""
    ).fetchall()


def named_lists(
    db: DuckDBPyConnection, kind: str, key: object, limit: int
) -> dict[str, tuple[list[str], list[tuple]]]:
    """Returns the columns and the first rows of each list that a "user" or an "item" has."""
    found = {}
    for name in (name for name in table_names(db) if name.startswith(f"{NAMED}.")):
        columns = db.table(name).columns
        if columns[0] != f"{kind}_id":
            continue
        listed = "related_item_id" if kind == "item" else "item_id"
        row = ["row_rank", "category"] * ("row_rank" in columns)
        shown = ", ".join(f"entry.{column}" for column in [*row, "rank", listed])
        rows = db.sql(
            f"""select {shown}, title, entry.reason
            from {name} entry join items on items.item_id = entry.{listed}
            where entry.{kind}_id = {literal(key)} and entry.rank <= {limit} order by all"""
        ).fetchall()
        if rows:
            found[name] = [*row, "rank", "item_id", "title", "reason"], rows
    return found


def find_items(db: DuckDBPyConnection, text: str) -> list[tuple]:
    """Returns the items that match `text` as rows of (item_id, title, likes), most liked first.

    It tries the id, the whole title, every word and then near spellings, and stops at the first
    kind of match that finds any item.
    """
    ((words,),) = db.sql(f"select {WORDS.format(NORMALISED_TEXT.format(literal(text)))}").fetchall()
    word_literals = list(map(literal, words))
    title = NORMALISED_TEXT.format("title::varchar")
    # Splitting every title is slow, so each kind of match first filters them by a cheap test.
    holds_all = " and ".join(f"contains(folded, {part})" for part in word_literals)
    holds_starts = " and ".join(f"contains(folded, left({part}, 1))" for part in word_literals)
    is_near = " and ".join(
        f"""len([1 for word in words
            if starts_with(word, {part}) or jaro_winkler_similarity(word, {part}) > 0.88]) > 0"""
        for part in word_literals
    )
    matches = [
        (f"item_id::varchar = {literal(text)}", "true"),
        (holds_all, f"list_sort(words) = list_sort([{', '.join(word_literals)}])"),
        (holds_all, f"list_has_all(words, [{', '.join(word_literals)}])"),
        (holds_starts, is_near),
    ]
    for prefilter, test in matches if word_literals else matches[:1]:
        rows = db.sql(
            f"""with sifted as materialized (
                from (select item_id, title, likes, {title} as folded from items) where {prefilter}
            )
            select item_id, title, likes
            from (select *, {WORDS.format("folded")} as words from sifted)
            where {test} order by likes desc, item_id"""
        ).fetchall()
        if rows:
            return rows
    return []
