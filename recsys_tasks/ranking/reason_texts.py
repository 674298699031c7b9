"""Puts reasons into words that can be shown to a customer."""

from functools import cached_property

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.variants import Variants
from recsys_tasks.data.verbs import VERBS, pair_verbs
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.item_names import ItemNames
from recsys_tasks.ranking.reasons import CODES, OWN_ITEM, SAME_ITEM, SIMILAR_CONTENT, Explanations
from recsys_tasks.ranking.top_n import EMPTY
from recsys_tasks.ranking.variant_choice import VariantChoice
from recsys_tasks.ranking.wording import PLACEHOLDER, Wording

BECAUSE = np.array([CODES[verb] for verb in VERBS])
BEFORE = np.array([CODES.get(f"{verb}_before", CODES["interested_before"]) for verb in VERBS])


class ReasonTexts:
    """In every method, the arrays have a value for each entry of some lists."""

    def __init__(
        self, wording: Wording, choice: VariantChoice, names: ItemNames | None = None
    ) -> None:
        self.wording, self.choice, self.dataset = wording, choice, choice.dataset
        self.names = names or ItemNames(choice.variants, wording.untitled)

    def for_part(self, variants: Variants) -> ReasonTexts:
        """Returns the texts for other users of the same items."""
        return ReasonTexts(self.wording, VariantChoice(variants, self.choice), self.names)

    def for_users(
        self, users: np.ndarray, products: np.ndarray, explanations: Explanations
    ) -> pl.DataFrame:
        """Returns `reason` and `because_item_id`, which is a variant that the user likes."""
        codes, because = (each.copy() for each in explanations)
        at = np.flatnonzero(because != EMPTY)
        is_same, is_content = (codes[at] == CODES[name] for name in (SAME_ITEM, SIMILAR_CONTENT))
        values = self.names.shared_values(because[at[is_content]], products[at[is_content]])
        anything = Allowed.everything((0, self.dataset.shape[1]))
        because[at] = self.choice.for_users(users[at], because[at], anything)
        pairs = mx.find(self.dataset.seen, users[at], because[at])
        codes[at] = np.where(is_same, BEFORE[self._verbs[pairs]], BECAUSE[self._verbs[pairs]])
        subjects, named = because.copy(), at[is_content][values != EMPTY]
        codes[named], subjects[named] = (
            CODES["attribute"],
            self.dataset.shape[1] + values[values != EMPTY],
        )
        # Variants' events can add up to a like of their product, though none of them is liked.
        unliked = at[(pairs < 0) | ~self.dataset.is_like[pairs]]
        codes[unliked], because[unliked] = CODES["similar_taste"], EMPTY
        because_ids = ids.at(self.dataset.item_ids, because)
        return pl.DataFrame({"reason": self.texts(codes, subjects), "because_item_id": because_ids})

    def texts(self, codes: np.ndarray, subjects: np.ndarray) -> pl.Series:
        """Returns each code's text. A subject is a position in `ItemNames.subjects`."""
        assert not (codes >= CODES[OWN_ITEM]).any()
        keys = pl.Series(codes.astype(np.int64) << 32 | np.maximum(subjects, 0))
        distinct = keys.unique()
        code, subject = (distinct // 2**32), distinct % 2**32
        parts = [PLACEHOLDER.split(text) for _, text in self.wording]
        start = pl.Series([each[0] for each in parts]).gather(code)
        end = pl.Series([each[1] if each[1:] else None for each in parts], dtype=pl.String).gather(
            code
        )
        texts = start + (self.names.subjects.gather(subject) + end).fill_null("")
        return texts.gather(ids.positions(distinct, keys)).alias("reason")

    @cached_property
    def _verbs(self) -> np.ndarray:
        return pair_verbs(self.dataset)
