"""Row ids and labels: their types, their spellings and their order."""
