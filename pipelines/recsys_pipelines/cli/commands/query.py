"""The commands that read the warehouse: `sql` and `show`."""

from collections.abc import Iterator
from pathlib import Path

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows
from recsys_pipelines.terminal import one_line, print_table, say
from recsys_tasks.errors import InputError

MAX_MATCHES_SHOWN = 20  # the most liked items come first


@click.command()
@click.argument("query")
@options.common
@options.format_option
def sql(query: str, workspace: Path, config_file: Path | None, form: str) -> None:
    """Run a read-only query on the warehouse."""
    from recsys_warehouse import queries

    with queries.connect_served(workspace, config_file) as db:
        result = queries.query(db, query)
        print_rows(result.columns, queries.rows(result, as_text=form == "csv"), form)


@click.command(context_settings={"ignore_unknown_options": True})  # ids may start with a minus
@click.argument("kind", type=click.Choice(["user", "item"]))
@click.argument("which", metavar="ID_OR_TITLE")
@options.common
def show(kind: str, which: str, workspace: Path, config_file: Path | None) -> None:
    """Show every list of a user or of an item."""
    (show_user if kind == "user" else show_item)(workspace, which)


def show_user(workspace: Path, user_id: str, limit: int = 1000) -> None:
    """Prints a user's recent likes and the first `limit` rows of each of their lists."""
    from recsys_warehouse import queries, show_lookups

    with queries.connect_served(workspace) as db:
        spellings = (
            show_lookups.known_id(db, "user", spelling) for spelling in _spellings(user_id)
        )
        if (
            user := next((spelling for spelling in spellings if spelling is not None), None)
        ) is None:
            if not db.sql("from users limit 1").fetchall():
                raise InputError("The data has no users. `recsys show item` shows an item's lists.")
            raise InputError(
                f"There is no user {user_id!r}. popular_items serves unknown visitors."
            )
        if liked := show_lookups.recent_likes(db, user):
            say(one_line(f"User {user} liked: {'; '.join(liked)}") + "\n")
        rows = show_lookups.recommendations(db, user)[:limit]
        print_table(["rank", "item_id", "title", "score", "model", "reason"], rows)
        _print_lists(show_lookups.named_lists(db, "user", user, limit))


def show_item(workspace: Path, text: str, limit: int = 10) -> None:
    """Prints the lists of the item with this id or title, or the matches if not unique."""
    from recsys_warehouse import queries, show_lookups

    with queries.connect_served(workspace) as db:
        known_ids = (
            spelling
            for spelling in _spellings(text)
            if show_lookups.known_id(db, "item", spelling) is not None
        )
        matches = show_lookups.find_items(db, next(known_ids, text))
        if not matches:
            raise InputError(f"No item has the id {text!r} or a title like it.")
        if len(matches) > 1:
            say(f"{len(matches):,} items match {text!r}. Give the id of one, or more words:\n")
            print_table(["item_id", "title", "likes"], matches[:MAX_MATCHES_SHOWN])
            return
        item, title, likes = matches[0]
        say(one_line(f"Items like {title or item} (id {item}, {likes:,} likes)") + "\n")
        print_table(
            ["model", "rank", "item_id", "title", "score"], show_lookups.neighbours(db, item, limit)
        )
        _print_lists(show_lookups.named_lists(db, "item", item, limit))


def _print_lists(lists: dict[str, tuple[list[str], list[tuple]]]) -> None:
    for name, (columns, rows) in lists.items():
        say(f"\n{name}\n")
        print_table(columns, rows)


def _spellings(text: str) -> Iterator[str]:
    """Yields an id as it was typed, then normalised like the source's ids: `8.0` becomes `8`."""
    yield text
    if text.strip()[-1:].isdigit():  # skips the slow imports for most titles
        from recsys_tasks.ingest.id_files import normalize_ids
        from recsys_tasks.ingest.settings import SourceSettings

        yield from normalize_ids([text], SourceSettings())
