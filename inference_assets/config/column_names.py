"""The one rule for the case of a column's name.

Spark and Delta ignore case, and Arrow does not. So a name is resolved where rows come in from a
source, meet a stored table or are bound to a model, and other code compares names exactly.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from inference_assets.engine.frame import Frame

F = TypeVar("F", bound="Frame")
T = TypeVar("T")


class ColumnNames:
    """Known names. Of those that differ only in case, the first counts."""

    def __init__(self, *groups: Iterable[str]) -> None:
        self._known: dict[str, str] = {}
        for name in (name for names in groups for name in names):
            self._known.setdefault(name.casefold(), name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.casefold() in self._known

    def resolve(self, name: str) -> str:
        """Return the known spelling of the name, or the name itself if it is unknown."""
        return self._known.get(name.casefold(), name)

    def rekey(self, by_name: Mapping[str, T]) -> dict[str, T]:
        return {self.resolve(name): value for name, value in by_name.items()}

    def rename(self, rows: F) -> F:
        renames = {old: new for old in rows.columns if (new := self.resolve(old)) != old}
        return rows.rename(renames) if renames else rows
