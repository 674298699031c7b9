"""Finds the foreign keys between tables, from declarations, names and the overlap of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from recsys_tasks.ingest.schema_inference.column_profile import NEARLY_ALL
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.vocabulary.header_scores import (
    is_bare_id,
    is_self_explanatory,
    score_header,
)
from recsys_tasks.ingest.vocabulary.header_splitting import ENTITY_NOUNS, split_header, to_singular
from recsys_tasks.ingest.vocabulary.id_headers import parse_noun_phrase
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.words import (
    ALL_USER_NOUNS,
    ID_WORDS,
    ORDER_NOUNS,
)

MIN_CONTAINMENT = 0.4  # of the ids that the sample of the referenced table could have
MIN_EQUAL_ID_COUNT = 10  # for equal sets of small integers to be evidence


class LinkStrength(IntEnum):
    """The evidence that two columns hold the same ids."""

    NONE = 0
    NAMES = 1
    VALUES = 2
    NAMES_AND_VALUES = 3
    DECLARED = 4


@dataclass(frozen=True)
class Reference:
    """A `column` whose values are those of `key` in `table`."""

    column: str
    table: TableProfile
    key: str
    strength: LinkStrength


class ReferenceGraph:
    """The references between `tables`. Those of a column are found when they are first needed."""

    def __init__(self, tables: Sequence[TableProfile]) -> None:
        self.tables = tables
        self._keys: dict[TableProfile, list[str]] = {}
        self._references: dict[tuple[TableProfile, str], list[Reference]] = {}

    def _get_keys(self, table: TableProfile) -> list[str]:
        if table not in self._keys:
            self._keys[table] = [column for column in table.columns if _is_key(table, column)]
        return self._keys[table]

    def get_references(self, table: TableProfile, column: str) -> list[Reference]:
        """Return the references from `column` to the keys of other tables, the strongest first."""
        if (table, column) not in self._references:
            other_tables = [t for t in self.tables if t.series != table.series and not t.is_view]
            references: list[Reference] = []
            if other_tables and table[column].can_be_id and not is_primary_key(table, column):
                for other in other_tables:
                    keys = self._get_keys(other)
                    references += filter(None, [find_link(table, column, other, keys)])
            references.sort(key=lambda link: _rank_reference(table, link), reverse=True)
            # Other tables, such as an order's payments, only reference the same entity.
            primary = [link for link in references if is_primary_key(link.table, link.key)]
            best_rank = _rank_reference(table, primary[0]) if primary else None
            primary = [link for link in primary if _rank_reference(table, link) == best_rank]
            self._references[table, column] = primary or references
        return self._references[table, column]


def _rank_reference(table: TableProfile, reference: Reference) -> tuple:
    """Return a sort key by which `order_id` references `orders` rather than `purchase_orders`."""
    header_words = set(map(to_singular, split_header(reference.column)))
    table_words = set(map(to_singular, reference.table.name_words))
    containment = table[reference.column].compute_containment(reference.table[reference.key])
    return (
        reference.strength,
        round(min(containment / max(reference.table.sampled_fraction, 1e-9), 1), 1),
        len(table_words & header_words),
        len(_list_name_qualifiers(table) & _list_name_qualifiers(reference.table)),
        -len(table_words - header_words),
    )


def _list_name_qualifiers(table: TableProfile) -> set[str]:
    """Return the words of the table's name that are no entity, such as `uk` in `orders_uk`."""
    return {word for word in table.series[0].split("_") if to_singular(word) not in ENTITY_NOUNS}


def find_link(
    table: TableProfile, column: str, other: TableProfile, candidates: Sequence[str]
) -> Reference | None:
    """Return the link to that one of the `candidates` of `other` which best matches `column`."""
    strengths = {key: _measure_link(table, column, other, key) for key in candidates}
    if not any(strengths.values()):
        return None
    key = max(
        filter(strengths.__getitem__, candidates),
        key=lambda key: (
            strengths[key],
            round(table[column].compute_containment(other[key]), 1),
            to_name_key(key) == to_name_key(column),
        ),
    )
    return Reference(column, other, key, strengths[key])


def _measure_link(table: TableProfile, column: str, other: TableProfile, key: str) -> LinkStrength:
    if table.metadata and (column, other.name, key) in table.metadata.foreign_keys:
        return LinkStrength.DECLARED
    values = table[column]
    if _have_matching_names(column, other, key):
        containment = values.compute_containment(other[key])
        # Names of persons or cities occur in unrelated tables too.
        is_id = is_id_header(column)
        min_containment = MIN_CONTAINMENT if is_id else NEARLY_ALL
        if containment and containment >= min_containment * other.sampled_fraction:
            return LinkStrength.NAMES_AND_VALUES
        if not is_id:
            return LinkStrength.NONE
        is_unmeasured = other.sampled_fraction < 1 or values.is_empty or other[key].is_empty
        is_unmeasured &= is_primary_key(other, key) or _is_entity_header(key)
        return LinkStrength.NAMES if containment or is_unmeasured else LinkStrength.NONE
    if not other.is_unique(key) or not other[key].can_be_id:
        return LinkStrength.NONE
    if not values.is_small_integer:
        min_containment = 0.5 if is_id_header(column) else NEARLY_ALL
        containment = values.compute_containment(other[key])
        is_linked = containment > 0 and containment >= min_containment * other.sampled_fraction
        return LinkStrength.VALUES if is_linked else LinkStrength.NONE
    # Small integers show a link only if both columns have the same set of them.
    is_linked = (
        MIN_EQUAL_ID_COUNT <= values.distinct_count == other[key].distinct_count
        and not table.is_unique(column)
        and to_singular(get_noun(column)) not in ENTITY_NOUNS
        and values.compute_containment(other[key]) == 1
    )
    return LinkStrength.VALUES if is_linked else LinkStrength.NONE


def _have_matching_names(column: str, other: TableProfile, key: str) -> bool:
    """Return whether the header `column` names `key`, or the entity whose id `key` is."""
    words = split_header(column)
    if is_bare_id(column) or words == ("name",):
        return False
    if words == split_header(key):
        return True
    if is_bare_id(key):
        return is_named_after(other, get_noun(column), words)
    for role in "user", "order":  # `customer_id` and `CustomerNumber`, but not `invoice_id`
        if min(score_header(role, column), score_header(role, key)) >= CERTAIN:
            return role == "user" or get_noun(column) == get_noun(key)
    return get_noun(column) == get_noun(key) and parse_noun_phrase(words).suffix == "id" == (
        parse_noun_phrase(split_header(key)).suffix
    )


def is_id_header(header: str) -> bool:
    """Return whether `header` names an id, or has no known meaning."""
    has_id_word = not ID_WORDS.isdisjoint(split_header(header))
    return has_id_word or _is_entity_header(header) or not is_self_explanatory(header)


def _is_entity_header(header: str) -> bool:
    return any(score_header(role, header) >= CERTAIN for role in ("user", "item", "order"))


def get_noun(header: str) -> str:
    """Return the noun that an id column identifies: `place` for `Place_Id`."""
    return parse_noun_phrase(split_header(header)).noun


def is_named_after(table: TableProfile, noun: str, qualifiers: Sequence[str] = ()) -> bool:
    """Return whether the name of `table` has `noun`, and no other entity than `qualifiers`.

    So `dim_products` is named after `product`, and `product_reviews` is not.
    """
    table_nouns = set(map(to_singular, table.name_words)) - {"dim"}
    synonyms = next((nouns for nouns in (ALL_USER_NOUNS, ORDER_NOUNS) if noun in nouns), {noun})
    matching_nouns = table_nouns.intersection(map(to_singular, synonyms))
    other_nouns = table_nouns - matching_nouns - set(map(to_singular, qualifiers))
    return bool(matching_nouns) and other_nouns.isdisjoint(ENTITY_NOUNS)


def is_primary_key(table: TableProfile, column: str) -> bool:
    """Return whether `column` is unique, and is named as the id of the rows of `table`."""
    words = split_header(column)
    is_named = is_bare_id(column) or is_named_after(table, get_noun(column), words)
    return is_named and table.is_unique(column)


def _is_key(table: TableProfile, column: str) -> bool:
    """Return whether a row can be looked up by `column`. A table of orders may repeat an order."""
    if table.is_unique(column):
        return True
    if score_header("order", column) < CERTAIN:
        return False
    user_columns = [name for name in table.columns if score_header("user", name) >= CERTAIN - 10]
    return any(table.is_determined_by(name, column) is not False for name in user_columns)
