"""Removes erased users from the lake and from every run of the workspace."""

import logging
import re
import shutil
from functools import partial

import polars as pl

from recsys_tasks import tables
from recsys_tasks.data.terms import tokenise
from recsys_tasks.errors import CorruptionError
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.lake.corruption import require_valid_parts
from recsys_tasks.lake.erasure import FILE, RECOVERY_HINT, ErasedUsers
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lists.user_segments import without_private_segments
from recsys_tasks.ranking.wording import Wording
from recsys_tasks.tables import Table
from recsys_tasks.workspace.history import remove_history_links
from recsys_tasks.workspace.run import CORRUPT_SUFFIX, FILTERED_TEMPORARY, Run
from recsys_tasks.workspace.table_files import is_readable, rewrite
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)
# The template of reasons that name a value, and the start of those that list words, if any.
type ReasonWording = tuple[str, str | None]
ERASED = "[erased]"


def load_erased_users(workspace: Workspace) -> ErasedUsers:
    """Returns the workspace's erased users. Raises CorruptionError if their list has been lost."""
    erased = ErasedUsers.load(workspace.directory)
    state = workspace.state
    if state.has_erased and not erased.hashes:
        raise CorruptionError(f"{workspace.directory / FILE} is missing. {RECOVERY_HINT}")
    return erased


def start_erasure(workspace: Workspace, erased: ErasedUsers) -> None:
    """Saves the list of erased users and marks the erasure as under way.

    From then on these users are kept out, and after a crash a later writer finishes the erasure.
    """
    workspace.update(erasing=True, purged=False)
    erased.save(workspace.directory)
    workspace.update(has_erased=True)


def finish_pending_erasure(workspace: Workspace) -> None:
    """Removes the erased users from the lake and the runs, if an erasure was interrupted."""
    if workspace.state.erasing and not workspace.state.purged:
        erase(workspace)


def find_unknown_users(workspace: Workspace, user_ids: list[str]) -> list[str]:
    """Returns the ids that are neither in the lake nor in any servable run's `users` table."""
    lake = Lake(workspace.lake)
    sources = [lake.scan(directory, {"user_id": None}) for directory in ("events", "tags", "users")]
    sources += [run.scan(tables.USERS) for run in workspace.list_servable_runs()]
    ids = [table.select(pl.col("user_id").unique().cast(pl.String)) for table in sources]
    known = pl.concat(ids).filter(pl.col("user_id").is_in(user_ids)).collect()
    return sorted(set(user_ids) - set(known["user_id"]))


def erase(workspace: Workspace) -> int:
    """Removes every erased user, and returns the number of rows removed. It is safe to repeat."""
    require_valid_parts(workspace.lake)
    lake = Lake(workspace.lake)
    erased = load_erased_users(workspace)
    words = _find_words_only_in_erased_tags(lake, erased)
    removed = 0
    remove_history_links(workspace)
    for run in workspace.list_run_directories():
        # One user cannot be removed from a fit, so the fits are deleted and the next run refits.
        for directory in run.models, run.temporary_directory, run.tables / FILTERED_TEMPORARY:
            shutil.rmtree(directory, ignore_errors=True)
        for path in [*run.directory.glob("report.html.draft"), *run.tables.glob("*/*.draft")]:
            path.unlink()
        _delete_corrupt_files(run)
        if _is_possibly_in_report(run, erased):
            (run.directory / "report.html").unlink(missing_ok=True)
        removed += _erase_from_tables(run, erased, words)
        if run.is_readable:
            erase_from_manifest(run, erased)
    # The lake goes last, because a repeat after a crash needs their tags to find the words.
    removed += lake.erase(erased)
    workspace.update(purged=True)
    return removed


def _find_words_only_in_erased_tags(lake: Lake, erased: ErasedUsers) -> set[str]:
    """Returns the words that occur only in the tags that the erasure removes."""
    tags = lake.read_tags()
    return _extract_words(tags["tag"]) - _extract_words(erased.remove_from(tags, "tags")["tag"])


def _extract_words(texts: pl.Series) -> set[str]:
    """Returns the distinct words of the texts."""
    rows = texts.unique().alias("text").to_frame().with_row_index("row")
    return set(tokenise(rows, stop_word_language=None)["word"])


def _is_possibly_in_report(run: Run, erased: ErasedUsers) -> bool:
    """Returns whether the run's report may show an erased user. True if that cannot be checked."""
    table = next(filter(run.list_parts, (tables.USERS, tables.RECOMMENDATIONS)), None)
    return not table or bool(
        erased.find_erased_ids(run.scan(table).select("user_id").collect().to_series())
    )


def _delete_corrupt_files(run: Run) -> None:
    """Deletes the run's unreadable Parquet files, since they may hold erased users."""
    for path in run.tables.glob("**/*.parquet"):
        if not is_readable(path, thorough=True):
            log.warning("%s is corrupt and may hold these users, so it is deleted", path)
            path.unlink()
            run.table_index.unlink(missing_ok=True)


def _erase_from_tables(run: Run, erased: ErasedUsers, words: set[str]) -> int:
    """Removes the erased users and `words` from a run's tables. Returns the rows removed."""
    mentioned: list[str] = []
    if run.list_parts(tables.ITEMS):
        items = run.scan(tables.ITEMS).collect()
        mentioned = erased.find_mentioned_ids(items)
        mentioned += erased.find_erased_ids(items["keywords"].explode(), match_numbers=False)
        words = (
            words
            | {user_id.lower() for user_id in mentioned}
            | _extract_words(pl.Series(mentioned, dtype=pl.String))
        )
    removed = 0
    saved = run.manifest.config.reasons if run.is_readable else {}
    wording = (
        saved.get("attribute", Wording().attribute),
        run.manifest.term_reason if run.is_readable else None,
    )
    # Going by directory also reaches the filtered and isolated copies of a table.
    for directory in {path.parent for path in run.tables.glob("**/*.parquet")}:
        table = tables.BY_NAME.get(directory.name.removesuffix(CORRUPT_SUFFIX))
        change = partial(_remove_erased, erased, sorted(words), mentioned, wording, table)
        removed += rewrite(sorted(directory.glob("*.parquet")), change) * (
            directory.parent == run.tables
        )
    if run.is_readable and run.manifest.counts and run.list_parts(tables.USERS):
        # The gates compare later runs with these counts, and must not take the erasure for a loss.
        users = run.scan(tables.USERS).collect()
        manifest = run.manifest
        remaining = {"events": users["events"].sum(), "users": users.height}
        run.update(counts=manifest.counts.model_copy(update=remaining))
        features = manifest.config.personal_features
        rewrite(
            run.list_parts(tables.POPULAR_ITEMS) + run.list_filtered_parts(tables.POPULAR_ITEMS),
            partial(without_private_segments, users=users, personal_features=features),
        )
    return removed


def _remove_erased(
    erased: ErasedUsers,
    words: list[str],
    mentioned_ids: list[str],
    wording: ReasonWording,
    table: Table | None,
    rows: pl.DataFrame,
) -> pl.DataFrame:
    """Returns a table's rows without the erased users, and without `words` in any text.

    The texts are the items' keywords, the segments' names and the reasons.
    """
    if table == tables.REJECTED_ROWS:
        rows = erased.remove_from(rows, "rejected")
    elif table in (tables.ITEMS, tables.USERS):
        rows = erased.remove_from(rows, "attributes")
    elif "user_id" in rows.columns:
        rows = rows.filter(
            ~pl.col("user_id").cast(pl.String).is_in(erased.find_erased_ids(rows["user_id"]))
        )
    if "reason" in rows.columns:
        reasons = _replace_erased_reasons(erased, words, mentioned_ids, wording, rows["reason"])
        rows = rows.with_columns(reasons)
    if table is None and "row_rank" in rows.columns:  # the rows may be of sellers or authors
        rows = rows.filter(
            ~pl.col("category").is_in(erased.find_erased_ids(rows["category"], match_numbers=False))
        )
        rows = rows.with_columns(pl.col("row_rank").rank("dense").over("user_id").cast(pl.Int32))
    if not words:
        return rows
    if table == tables.ITEMS:
        is_retained = pl.element().filter(~pl.element().is_in(words))
        return rows.with_columns(pl.col("keywords").list.eval(is_retained))
    if table == tables.POPULAR_ITEMS:
        value = pl.col("segment").str.extract(": (.*)").str.to_lowercase()
        return rows.filter(~value.is_in(words).fill_null(False))
    return rows


def _replace_erased_reasons(
    erased: ErasedUsers,
    words: list[str],
    mentioned_ids: list[str],
    wording: ReasonWording,
    reasons: pl.Series,
) -> pl.Series:
    """Replaces the reasons that name one of `words`, or an erased user such as an author."""
    texts = reasons.unique()
    template, term_prefix = wording
    start, _, end = template.partition("{value}")
    named = texts.str.strip_prefix(start).str.strip_suffix(end)
    names_user = named.is_in(
        erased.find_erased_ids(named.filter(named != texts), match_numbers=False)
    )
    if ids := [pl.escape_regex(text) for text in mentioned_ids if not text.isdigit()]:
        # An item without a title is called by one of its attributes.
        names_user |= texts.str.contains(rf"(?:^|\W)(?:{'|'.join(ids)})(?:\W|$)")
    if term_prefix:
        terms = texts.str.extract(f"^{term_prefix}(.*)").str.split(", ")
        names_user |= terms.list.eval(pl.element().is_in(words)).list.any()
    return reasons.replace(texts.filter(names_user), "Matches your interests")


def erase_from_manifest(run: Run, erased: ErasedUsers) -> None:
    """Removes erased ids from a run's manifest.

    They can be in the saved config, and in the error message of a failed run.
    """
    if not erased.hashes:
        return

    def remove_ids(text: str) -> str:
        for user_id in sorted(
            erased.find_erased_ids_in_texts(pl.Series([text]))[0], key=len, reverse=True
        ):
            text = re.sub(rf"(?<!\w){re.escape(user_id)}(?!\w)", ERASED, text)
        return text

    manifest = run.manifest.model_copy(deep=True)
    config = manifest.config
    inputs = manifest.config.input
    for rules in config.rules, *(settings.rules for settings in config.lists.values()):
        if not isinstance(listed := rules.suppress_users, list):
            continue
        texts = pl.Series(map(str, listed), dtype=pl.String)
        normalised = values.parse_ids(texts, InputSettings(exact_ids=inputs.exact_ids)).cast(
            pl.String
        )
        is_erased = normalised.is_in(erased.find_erased_ids(normalised))
        rules.suppress_users = [
            user_id for user_id, drop in zip(listed, is_erased, strict=True) if not drop
        ]
    for table in inputs.tables:
        if table.query:
            table.query = remove_ids(table.query)
    if manifest.error and manifest.status == "failed":
        manifest.error = remove_ids(manifest.error)
    if manifest != run.manifest:
        run.save(manifest)
