"""Prints Markdown tables, a row at a time."""


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*("---" for _ in names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
