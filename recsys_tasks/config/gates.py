"""The `[gates]` section of the config."""

from typing import Literal

from pydantic import Field, field_validator

from recsys_tasks.common.settings_base import Settings

# The gates of deliveries, which run before the lake changes, and then those of a run's lists.
DELIVERY_GATES = (
    *("rejected_rows", "whole_files", "input_size", "blank_rows", "volume", "id_overlap"),
    *("likes", "catalogue"),
)
LIST_GATES = (
    *("quarantine", "freshness", "any_rows", "users_served", "eligible_items", "list_length"),
    *("list_rows", "short_lists", "holdout", "coverage", "personalisation", "accuracy"),
    *("list_accuracy", "one_list_for_all", "beats_popularity", "rule_files"),
)


class GateSettings(Settings):
    """The thresholds and the severity of the checks that can refuse a delivery or a run."""

    min_events: float = Field(default=0.5, ge=0, le=1)
    """Refuse a full refresh that keeps less than this share of the events. Set lower, it also
    replaces the test of an export for missing events."""
    min_quality: float = Field(default=0.33, ge=0, le=1)
    """Refuse coverage, personalisation or accuracy below this share of recent runs' median."""
    stale_days: float | None = Field(default=None, gt=0)
    """Refuse a run after more days than this with no new events. By default, set by usual gaps."""
    severity: dict[str, Literal["refuse", "warn", "off"]] = Field(default_factory=dict)
    """By a gate's name, what its findings do: "refuse", "warn" or "off"."""

    @field_validator("severity")
    @classmethod
    def _require_known_gates(cls, severity: dict[str, str]) -> dict[str, str]:
        for name in severity:
            if name.startswith("integrity"):
                raise ValueError(f"{name} cannot be set: the integrity audits always refuse")
            if name not in DELIVERY_GATES + LIST_GATES:
                choices = ", ".join(DELIVERY_GATES + LIST_GATES)
                raise ValueError(f"there is no gate {name!r}. Choose from: {choices}")
        return severity
