"""The typed results of gates, and how `[gates.severity]` changes them."""

from dataclasses import dataclass, field
from typing import Literal

from recsys_tasks.config.gates import GateSettings
from recsys_tasks.workspace.stage_log import Check

NO_BASELINE = "No earlier run to compare with."
MIN_FRACTION = 2 / 3  # of an earlier count, below which it has fallen
TOLERANCE = 10  # a count may always fall by this many
STATUS_ORDER = "failed", "warning", "passed", "skipped"


@dataclass
class Finding:
    """A gate's failed check or warning about some files of a delivery."""

    check: Check
    file_names: list[str]
    days: frozenset[int] = field(default_factory=frozenset)
    """The days whose events show it. Empty if it concerns the files as a whole."""


def create_check(
    name: str,
    passed: bool,
    value: float,
    threshold: float,
    detail: str,
    otherwise: Literal["failed", "warning"] = "failed",
) -> Check:
    """Returns a passed check, or else one with the status `otherwise`."""
    return Check(
        name=name,
        status="passed" if passed else otherwise,
        value=value,
        threshold=threshold,
        detail=detail,
    )


def skip_check(name: str, reason: str) -> Check:
    return Check(name=name, status="skipped", detail=reason)


def select_worst(name: str, checks: list[Check], skip_reason: str = NO_BASELINE) -> Check:
    """Returns the first check with the worst status. With no checks, returns a skipped one."""
    default = skip_check(name, skip_reason)
    return min(checks, key=lambda check: STATUS_ORDER.index(check.status), default=default)


def compute_minimum(previous: float, fraction: float, tolerance: float) -> float:
    """Returns `fraction` of `previous`, or `tolerance` less than it if that is lower."""
    return max(min(previous * fraction, previous - tolerance), 0)


def check_decrease(
    name: str,
    quantity: str,
    current: float,
    previous: float,
    fraction: float = MIN_FRACTION,
    tolerance: float = TOLERANCE,
) -> Check:
    """Fails if `current` is below `fraction` of `previous`, and by more than `tolerance`."""
    minimum = compute_minimum(previous, fraction, tolerance)
    texts = [f"{value:,.1f}".removesuffix(".0") for value in (current, previous, minimum)]
    detail = f"{quantity} is {texts[0]} (previous: {texts[1]}; minimum: {texts[2]})."
    return create_check(name, current >= minimum, current, minimum, detail)


def downgrade_failure(check: Check) -> Check:
    """Returns a failed check as a warning, and any other unchanged."""
    return check.model_copy(update={"status": "warning"}) if check.status == "failed" else check


def apply_severity(check: Check, settings: GateSettings) -> Check:
    """Returns the check with the status that `[gates.severity]` gives its gate."""
    severity = settings.severity.get(check.name)
    if severity == "off":
        return skip_check(check.name, "Turned off in [gates.severity].")
    if severity == "refuse" and check.status == "warning":
        return check.model_copy(update={"status": "failed"})
    return downgrade_failure(check) if severity == "warn" else check
