"""What is known of each input: a file as it was listed, and the entry of the audit trail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    """An input file as it was when it was listed."""

    path: str
    """With / between its folders, on Windows too."""
    size: int
    modified_ns: int
    version: str = ""
    """What else changes when it is rewritten."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_remote(self) -> bool:
        return "://" in self.path


@dataclass(frozen=True)
class Source:
    """One input of a run, for its audit trail. A frame has a description in place of a path."""

    path: str
    size: int | None = None
    modified_ns: int | None = None
    fingerprint: str | None = None
    snapshot: str | None = None
    """Of a lake table."""
