"""Decides whether the lake's completions are fractions or percentages."""

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.lake.reader import Lake

SCALES = (1, 100)
# A replay exceeds the scale. The upper quartile of the plays is at most this multiple of it.
MAX_REPLAY_FACTOR = 3


def infer_completion_scale(lake: Lake) -> int:
    """Return the value of a complete play among the completions without a percent sign: 1 or 100.

    Raises:
        InputError: The values are too large for either scale, as durations are.
    """
    completions = lake.scan_event_column("completion", pl.Float32())
    completion = pl.col("completion")
    query = completions.filter(completion > 0).select(
        (completion > MAX_REPLAY_FACTOR * scale).mean().alias(str(scale)) for scale in SCALES
    )
    for scale, excess_fraction in zip(
        SCALES, query.collect(engine="streaming").row(0), strict=True
    ):
        if (excess_fraction or 0) <= 0.25:
            return scale
    headers = {
        file.roles["completion"] for file in lake.manifest.files if "completion" in file.roles
    }
    raise InputError(
        f"The completion column {', '.join(sorted(headers))} is no fraction or percentage: over a "
        f"quarter of its values exceed {MAX_REPLAY_FACTOR * SCALES[-1]}. If it is a duration, name "
        'it as weight under [input.interactions], and set completion = "" there.'
    )
