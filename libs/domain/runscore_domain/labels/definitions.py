"""Says which values a label's key takes, and how its first labels decide that."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from runscore_contracts.label_values import LabelKind, ValueSort, fold_label_key
from runscore_domain.errors import BadQueryError

MOST_KEYS = 200
MOST_FEEDBACK_KEYS = 50
"""The keys that feedback makes are counted apart, so that an agent's key cannot use up the reviewers'."""

SortCounts = Counter[ValueSort]


class LabelDefinition(NamedTuple):
    kind: LabelKind
    low: float | None = None
    high: float | None = None
    """A scale with no ends takes any number."""

    @property
    def takes_yes_and_no(self) -> bool:
        """Yes counts as 1, which on any other scale would not be the top."""
        return self.kind == LabelKind.YES_NO or (self.low, self.high) == (0, 1)

    @property
    def ends(self) -> tuple[float, float] | None:
        if self.kind == LabelKind.YES_NO:
            return 0, 1
        return None if self.low is None or self.high is None else (self.low, self.high)

    @property
    def in_words(self) -> str:
        if self.kind != LabelKind.SCALE:
            return "yes or no" if self.kind == LabelKind.YES_NO else "a text"
        return f"a number from {self.low:g} to {self.high:g}" if self.ends else "a number"

    def takes(self, value: bool | float | str) -> bool:
        if isinstance(value, str) or self.kind == LabelKind.TEXT:
            return isinstance(value, str) and self.kind == LabelKind.TEXT
        if isinstance(value, bool):
            return self.takes_yes_and_no
        if self.kind == LabelKind.YES_NO:
            return value in (0, 1)
        return self.ends is None or self.ends[0] <= value <= self.ends[1]

    def number_for(self, value: bool | float | str) -> float | None:
        """Returns what the value counts as in figures. A text, or a value that does not fit, is in none."""
        return float(value) if self.takes(value) and not isinstance(value, str) else None


YES_OR_NO = LabelDefinition(LabelKind.YES_NO)
ZERO_TO_ONE = LabelDefinition(LabelKind.SCALE, 0, 1)
ONE_TO_FIVE = LabelDefinition(LabelKind.SCALE, 1, 5)
ANY_NUMBER = LabelDefinition(LabelKind.SCALE)
ANY_TEXT = LabelDefinition(LabelKind.TEXT)


class Definer(StrEnum):
    """Says where a key's definition came from."""

    FEEDBACK = "feedback"
    """A caller that may only send events made the key. The first caller that may label runs defines it anew."""
    LABELS = "labels"
    PERSON = "person"
    """Someone set it, or started a review. Only such a key exists while it has no label."""


class DefinedKey(NamedTuple):
    key: str
    definition: LabelDefinition
    defined_by: Definer


def stored_spelling(key: str, stored_keys: Iterable[str]) -> str:
    """Returns the stored key that this one is a spelling of, or else the key as it is."""
    folded = fold_label_key(key)
    alike = [one for one in stored_keys if fold_label_key(one) == folded]
    return key if key in alike else min(alike, default=key)


def definition_fitting(sorts: SortCounts) -> LabelDefinition:
    """Returns the definition that fits most of the values. A few numbers do not show where their scale ends."""
    if 2 * sorts[ValueSort.TEXT] > sorts.total():
        return ANY_TEXT
    if not sorts[ValueSort.BOOLEAN] or sorts[ValueSort.BOOLEAN] < sorts[ValueSort.OTHER_NUMBER]:
        return ANY_NUMBER
    return ZERO_TO_ONE if sorts[ValueSort.FRACTION] else YES_OR_NO


def may_narrow_to_yes_and_no(stored: DefinedKey, new: SortCounts, sender: Definer) -> bool:
    """Whether the key is a scale with no ends that the sender could define, and is now sent mostly yes and no."""
    is_open = stored.definition == ANY_NUMBER and stored.defined_by == sender
    return is_open and definition_fitting(new).takes_yes_and_no


def narrowed_definition(earlier: SortCounts, new: SortCounts) -> LabelDefinition:
    """Earlier numbers that all lie within 0 to 1 turn out to have meant yes and no, or shares of a yes."""
    if earlier[ValueSort.OTHER_NUMBER]:
        return ANY_NUMBER
    return ZERO_TO_ONE if earlier[ValueSort.FRACTION] else definition_fitting(new)


def takes_over_from_feedback(stored: DefinedKey, new: SortCounts, sender: Definer) -> bool:
    """Ones and zeros alone leave it open whether the sender means yes and no, or the bottom of a scale."""
    is_undecided = set(new) == {ValueSort.ZERO_OR_ONE} and stored.definition.takes_yes_and_no
    return stored.defined_by == Definer.FEEDBACK and sender != Definer.FEEDBACK and not is_undecided


def has_room_for_key(stored: Iterable[DefinedKey], sender: Definer) -> bool:
    is_feedback = sender == Definer.FEEDBACK
    alike = sum((one.defined_by == Definer.FEEDBACK) == is_feedback for one in stored)
    return alike < (MOST_FEEDBACK_KEYS if is_feedback else MOST_KEYS)


def key_as_set_by_a_person(
    key: str, stored: DefinedKey | None, kind: LabelKind | None, low: float | None, high: float | None
) -> DefinedKey | None:
    """Ends alone mean a scale. With neither a kind nor ends, a key keeps its kind and lasts as long as its labels."""
    if kind is None and low is None:
        if stored is None or stored.defined_by == Definer.FEEDBACK:
            return None
        is_kept = stored.definition.takes_yes_and_no
        return DefinedKey(
            key, stored.definition if is_kept else LabelDefinition(stored.definition.kind), Definer.LABELS
        )
    if kind is None:
        stays_yes_or_no = stored and stored.definition == YES_OR_NO and (low, high) == (0, 1)
        kind = LabelKind.YES_NO if stays_yes_or_no else LabelKind.SCALE
    if kind == LabelKind.SCALE:
        return DefinedKey(key, LabelDefinition(kind, low, high), Definer.PERSON)
    if low is not None and (low, high) != LabelDefinition(kind).ends:
        raise BadQueryError(f"a label that is {LabelDefinition(kind).in_words} has no low and high")
    return DefinedKey(key, LabelDefinition(kind), Definer.PERSON)
