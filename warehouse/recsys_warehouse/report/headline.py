"""Says in one plain sentence how the lists compare with best sellers, and how that is changing."""

from math import hypot, inf, log

from recsys_tasks.workspace.stage_log import (
    HELD_OUT_NDCG,
    REALISED_BY_POPULAR,
    REALISED_NDCG,
    SERVED,
    Metric,
)
from recsys_warehouse.report.results import Night

TREND_NIGHTS = 14
ROUGH = log(1.5)  # a ratio that may be off by more than this factor is called rough
MIN_CHANGE = 0.03  # a smaller one counts as steady, however well it is measured

type Pair = tuple[Metric, Metric]  # the accuracy of the lists, and that of best sellers


def against_best_sellers(nights: list[Night], model: str) -> str | None:
    """Returns the sentence for the last of `nights`, or None if that made no lists."""
    if nights[-1].value(SERVED, "rows") is None:
        return None
    if not nights[-1].value(SERVED, "rows"):
        return "No user has a list; the run gives items and their neighbours."
    if model == "popular":
        return "These lists are the best sellers, with no personal model."
    measures = []
    for keys in (
        [(model, HELD_OUT_NDCG), ("popular", HELD_OUT_NDCG)],
        [(SERVED, REALISED_NDCG), (SERVED, REALISED_BY_POPULAR)],
    ):
        measured = [night for night in nights[-TREND_NIGHTS:] if night.metrics.keys() >= set(keys)]
        if measured and measured[-1] is nights[-1]:
            measures.append([(each.metrics[keys[0]], each.metrics[keys[1]]) for each in measured])
    if measures:
        return _sentence(min(measures, key=lambda pairs: _noise(pairs[-1:])))
    return (
        "How these lists compare with best sellers is not known yet: that needs users who come "
        "back after a run. The command recsys evaluate measures it on past data."
    )


def _sentence(pairs: list[Pair]) -> str:
    ours, theirs = pairs[-1]
    if not theirs.value:
        found = "these lists did" if ours.value else "nor did these lists"
        return (
            f"Best sellers held nothing that the {ours.users:,} users tested liked next; {found}."
        )
    caveat = f" (roughly: only {ours.users:,} users could be tested)"
    return (
        f"These lists find what users like next {_ratio(pairs[-1:]):.1f} times as well as best "
        f"sellers{caveat if _noise(pairs[-1:]) > ROUGH else ''}, {_trend(pairs)}."
    )


def _trend(pairs: list[Pair]) -> str:
    """Compares the later half of the nights with the earlier half."""
    half = len(pairs) // 2
    earlier, later = pairs[:half], pairs[-half:]
    if not half or (noise := hypot(_noise(earlier), _noise(later))) == inf:
        return "and it is too early to say whether that is rising"
    if abs(change := log(_ratio(later) / _ratio(earlier))) <= max(noise, MIN_CHANGE):
        return "and that is neither clearly rising nor falling"
    return f"and that is {'rising' if change > 0 else 'falling'}, from {_ratio(earlier):.1f} times"


def _ratio(pairs: list[Pair]) -> float:
    return sum(ours.value for ours, _ in pairs) / sum(theirs.value for _, theirs in pairs)


def _noise(pairs: list[Pair]) -> float:
    """Returns the margin of the log of the ratio. It is infinite if either side could be 0.

    It is the margin of a single night, since the nights' held-out users overlap.
    """
    margins = []
    for side in zip(*pairs, strict=True):
        value = sum(each.value for each in side)
        margin = sum(inf if each.margin is None else each.margin for each in side)
        margins.append(-log(1 - margin / value) if margin < value else inf)
    return hypot(*margins)
