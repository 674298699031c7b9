"""Decides which of the lake's statuses are void."""

from recsys_tasks.ingest.parsing.order_statuses import STATUS_ROLES
from recsys_tasks.ingest.questions import Choice, Question, UnclearSourceError
from recsys_tasks.ingest.settings import TableSettings
from recsys_tasks.ingest.vocabulary.statuses import is_known_status, is_void_header, is_void_status
from recsys_tasks.lake.reader import Lake


def find_void_statuses(lake: Lake, table: TableSettings) -> list[str]:
    """Return the stored statuses that `table.void_statuses` lists, or else that are void words.

    Raises:
        InputError: `void_statuses` is not set, and no stored status is a known one.
    """
    statuses = sorted(lake.count_statuses())
    if table.void_statuses is not None:
        configured_statuses = {status.strip().casefold() for status in table.void_statuses}
        return [status for status in statuses if status.casefold() in configured_statuses]
    headers = {
        file.roles[role]
        for file in lake.manifest.files
        for role in STATUS_ROLES
        if role in file.roles
    }
    void_headers = set(filter(is_void_header, headers))
    void_statuses = [s for s in statuses if s in void_headers or is_void_status(s)]
    if statuses and not void_statuses and not any(map(is_known_status, statuses)):
        choices = [Choice(status, "", {"void_statuses": [status]}) for status in statuses]
        choices.append(Choice("[]", "none of these", {"void_statuses": []}))
        raise UnclearSourceError(
            f"The status column {', '.join(sorted(headers))} has no known order status. "
            'If it is no order status, set status = "".',
            [Question("Which values mean no purchase?", "void_statuses", choices)],
            "interactions",
        )
    return void_statuses
