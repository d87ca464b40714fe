"""Each kind of table, read as pieces of plain columns."""
