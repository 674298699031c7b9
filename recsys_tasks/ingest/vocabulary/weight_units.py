"""What a file's weight column counts: its `weight_unit`, or else what its header suggests."""

from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.header_scores import score_header
from recsys_tasks.ingest.vocabulary.header_splitting import split_header


def has_quantity_weight(file: SourceFile) -> bool:
    """Return whether the weights of `file` are known to be quantities bought."""
    if file.weight_unit is not None:
        return file.weight_unit == "quantity"
    return not {"quantity", "qty", "units"}.isdisjoint(split_header(file.roles.get("weight", "")))


def is_price_per_weight_unit(file: SourceFile) -> bool:
    """Return whether an event's amount is its price times its weight.

    Without a `weight_unit`, that also holds for `count` and for a header of no known meaning.
    """
    header = file.roles["weight"]
    is_unspecific = split_header(header) == ("count",) or not score_header("weight", header)
    return has_quantity_weight(file) or (file.weight_unit is None and is_unspecific)
