"""Matches a table's headers to roles."""

from collections.abc import Mapping, Sequence

from modelrank.core.errors import InputError
from modelrank.core.roles import COMPOSITE_ROLES, folded, usual_names
from modelrank.core.text import listed

Mapped = Mapping[str, Sequence[str]]
Found = dict[str, list[str]]


class Headers:
    """A table's column names, found whatever their letter case and spacing."""

    def __init__(self, table: str, names: Sequence[str]) -> None:
        self._table = table
        self._names = names
        self._by_fold: dict[str, list[str]] = {}
        for name in names:
            self._by_fold.setdefault(folded(name), []).append(name)

    def named(self, name: str) -> str | None:
        """The column that the user means by `name`. An exact spelling settles a choice."""
        matches = self._by_fold.get(folded(name)) or self._by_fold.get(f"({folded(name)})", [])
        return self._only([match for match in matches if match == name] or matches, name)

    def first_of(self, names: Sequence[str], apart_from: Mapped | None = None) -> str | None:
        """The first of these that is a column, and plays no role yet. `-LL` is not `LL`."""
        taken = {column for columns in (apart_from or {}).values() for column in columns}
        for name in names:
            for column in self._by_fold.get(folded(name), []):
                if column not in taken and not column.startswith("-"):
                    return column
        return None

    def first_with(self, word: str) -> str | None:
        """The table's first column, if its header has this word, as `Traits in the model` has `model`."""
        return self._names[0] if self._names and word in folded(self._names[0]) else None

    def assign(self, roles: Sequence[str], mapped: Mapped) -> Found:
        """The columns of each role that the table has. A column that is mapped plays no other role by default."""
        found: Found = {}
        for role, names in mapped.items():
            columns = [column for name in names if (column := self.named(name)) is not None]
            if columns and len(columns) == len(names):
                found[role] = columns
        taken = {column for role, columns in found.items() if role not in ("by", "cluster") for column in columns}
        # A segment or cluster column may double as an id, but never as a value or a fact about the model.
        grouping = {*found.get("by", ()), *found.get("cluster", ())}
        for role in roles:
            if role in mapped:
                continue
            spoken_for = taken if role in COMPOSITE_ROLES else taken | grouping
            matches = [match for name in sorted(usual_names(role)) for match in self._by_fold.get(name, [])]
            if column := self._only([match for match in matches if match not in spoken_for], role):
                found[role] = [column]
        lacks_id = "model_id" in roles and "model_id" not in mapped and "model_id" not in found
        if lacks_id and (column := self.first_of(["model"], apart_from=found)):
            found["model_id"] = [column]
        return {role: columns for role, columns in found.items() if role in roles or role == "by"}

    def lacking(self, what: str, remedy: str) -> InputError:
        return InputError(f"{self._table} has no {what}. Its columns are {listed(self._names) or 'none'}. {remedy}")

    def require(self, names: Sequence[str], role: str) -> None:
        if absent := [name for name in names if self.named(name) is None]:
            raise self.lacking(f"column {listed(absent)}, which is named for {role}", "Correct the name.")

    def _only(self, matches: list[str], wanted: str) -> str | None:
        if len(matches) > 1:
            raise InputError(
                f"{self._table} has several columns that could be {wanted}: {listed(matches)}. "
                "Rename one, or map the role to the exact name."
            )
        return matches[0] if matches else None
