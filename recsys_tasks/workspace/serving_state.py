"""What a workspace should serve, and how far its warehouse and exports have followed."""

from pydantic import BaseModel


class ServingState(BaseModel):
    """Commands set `served` and `erasing`. `reconcile()` acts on them and sets the fingerprints.

    A fingerprint is recorded only after its step has succeeded, so the next command repeats a step
    that failed or was interrupted.
    """

    served: list[str] = []
    """The ids of the runs that were served, oldest first. The last servable one is current."""
    erasing: bool = False
    """Whether an erasure has begun that the warehouse and the exports do not reflect yet."""
    purged: bool = False
    """Whether that erasure has finished with the lake and the runs."""
    has_private_releases: bool = False
    """Whether the releases hold data that a migration has removed from the runs."""
    rule_file_entries: dict[str, int] = {}
    """By setting, the accepted number of entries in each file that keeps users or items out."""
    filtered: str = ""
    """A fingerprint of the run, rules, catalogue, users and date that the served lists obey."""
    published: str = ""
    """A fingerprint of the content of the warehouse."""
    exported: str = ""
    """A fingerprint of the lists and the settings of the last exports that all succeeded."""
