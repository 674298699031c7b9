"""The gate that checks that no file of suppressed users, blocked items or exclusions has shrunk.

An upload that failed or is under way leaves such a file short, and what it lacks would be listed.
"""

from recsys_tasks.config.gates import GateSettings
from recsys_tasks.stages.gates.results import (
    MIN_FRACTION,
    apply_severity,
    compute_minimum,
    create_check,
    select_worst,
)
from recsys_tasks.workspace.stage_log import Check
from recsys_tasks.workspace.workspace import Workspace

NAME = "rule_files"
TOLERANCE = 2  # a file may always lose this many entries, unless they are its last


def check_rule_files(workspace: Workspace, counts: dict[str, int], settings: GateSettings) -> Check:
    """Compares the number of entries in each setting's file with the last accepted one.

    The file's name plays no part, so that dated files are compared too.
    """
    accepted_counts = workspace.state.rule_file_entries
    checks = []
    for setting, count in counts.items():
        if previous := accepted_counts.get(setting):
            minimum = max(compute_minimum(previous, MIN_FRACTION, TOLERANCE), 1)
            if setting.endswith("exclusions"):  # These may be of one campaign, and so vary.
                minimum = 1
            detail = f"The file of {setting} has {count:,} entries (previous: {previous:,})."
            checks.append(create_check(NAME, count >= minimum, count, minimum, detail))
        elif previous is None and not count:
            detail = f"The file of {setting} has no entries."
            checks.append(create_check(NAME, False, count, 1, detail, "warning"))
    return apply_severity(select_worst(NAME, checks, "No earlier file to compare with."), settings)


def accept_rule_files(workspace: Workspace, counts: dict[str, int]) -> None:
    """Records the numbers of entries that later files are compared with."""
    if counts:
        workspace.update(rule_file_entries=workspace.state.rule_file_entries | counts)
