"""Finds the segments whose labels differ between two runs only in the order of `by`, or in spelling."""

from collections.abc import Collection

from modelrank.read.ids.segments import segments_named


def respellings(earlier: Collection[str], labels: Collection[str]) -> dict[str, str]:
    """The new label of each earlier one that is now written in another way. Labels that both have are not parsed."""
    gone = set(earlier).difference(labels)
    new = set(labels).difference(earlier)
    return segments_named(gone, new) if gone and new else {}
