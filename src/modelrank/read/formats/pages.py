"""Counts the values that the pages of a Parquet column chunk claim to hold.

No checksum covers a page's header, and PyArrow passes over one that claims too many. It then reads the padding of
bit-packed values as rows, which shifts all that follow.
"""

from typing import Any

# The numbers of the fields of PageHeader, in Parquet's Thrift definition.
_COMPRESSED_SIZE = 3
_DATA_PAGE_HEADERS = (5, 8)
_N_VALUES = 1
# The types of Thrift's compact protocol that a page header uses.
_BOOLEANS = (1, 2)
_INTEGERS = (4, 5, 6)
_BYTES = 8
_STRUCT = 12


def pages_hold(n_values: int, chunk: bytes) -> bool:
    """Whether the pages at the start of `chunk` add up to just so many values."""
    cursor = _Cursor(chunk)
    n_claimed = 0
    try:
        while n_claimed < n_values:
            header = cursor.struct()
            n_claimed += sum(header[field][_N_VALUES] for field in _DATA_PAGE_HEADERS if field in header)
            cursor.skip(header[_COMPRESSED_SIZE])
    except (LookupError, TypeError, ValueError, RecursionError):
        return False
    return n_claimed == n_values


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._offset = 0

    def struct(self) -> dict[int, Any]:
        """The integers and structs in it, by their fields' numbers."""
        fields: dict[int, Any] = {}
        number = 0
        while mark := self._byte():
            step, kind = divmod(mark, 16)
            number = number + step if step else self._signed()
            if kind in _INTEGERS:
                fields[number] = self._signed()
            elif kind == _STRUCT:
                fields[number] = self.struct()
            elif kind == _BYTES:
                self.skip(self._unsigned())
            elif kind not in _BOOLEANS:
                raise ValueError(kind)
        return fields

    def skip(self, n_bytes: int) -> None:
        if n_bytes < 0:
            raise ValueError(n_bytes)
        self._offset += n_bytes

    def _byte(self) -> int:
        self._offset += 1
        return self._content[self._offset - 1]

    def _unsigned(self) -> int:
        """Seven bits to a byte, the lowest first. The eighth says that more follow: F0 2E is 6000."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError(value)

    def _signed(self) -> int:
        """0, 1, 2, 3 stand for 0, -1, 1, -2."""
        half, is_negative = divmod(self._unsigned(), 2)
        return -half - 1 if is_negative else half
