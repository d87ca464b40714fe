"""Lists the data files behind a path, folder, glob or S3 prefix. One set of rules serves disk and S3."""

import logging
import re
from collections.abc import Callable, Iterator

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.files import File
from modelrank.core.limits import Limit
from modelrank.core.locations import S3
from modelrank.read.locate.file_kinds import format_of, is_marker
from modelrank.read.locate.managed import SPARK_SCRATCH, Surroundings, refuse_ducklake
from modelrank.read.locate.storage import Entries, entries_below, reading, with_etags

log = logging.getLogger(__name__)

_NOTE_SUFFIXES = (".md", ".rst", ".log", ".json", ".toml", ".yaml", ".yml", ".ini", ".html", ".pdf", ".png")
_SCRIPT_SUFFIXES = (".py", ".r", ".sql", ".sh", ".ipynb")
_WILDCARD = re.compile(r"[*?\[]")


def list_files(location: str, around: Surroundings, limit: Limit, *, quiet: bool = False) -> list[File]:
    """The data files at a plain location, sorted. What a folder holds besides is either a known marker or reported."""
    if around.is_own_output(location):
        raise ConfigError(f"{location} is modelrank's own output, not a residual table.")
    files = []
    with reading(location):
        for file in _data_files(location, around, quiet):
            refuse_ducklake(file.path)
            files.append(file)
            limit.enforce(len(files), location)
    if not files:
        raise InputError(f"{location} holds no data files: it is empty, or nothing matches it.")
    return sorted(with_etags(files) if location.startswith(S3) else files, key=lambda file: file.path)


def _data_files(location: str, around: Surroundings, quiet: bool) -> Iterator[File]:
    glob = _Glob(location, around)
    entries_of = entries_below(glob.root)
    pending = [glob.root]
    while pending:
        folder = pending.pop()
        entries = entries_of(folder)
        entered = [each for each in entries.folders if not _is_scratch(_name(each)) and glob.may_match_in(each)]
        files = [
            file
            for file in entries.files
            if file.path == glob.root or (glob.matches(file.path) and _is_data(file, around, quiet))
        ]
        # No lake keeps its rows as text, so a models table may lie beside them.
        leads_to_rows = {*entered, *(file.path for file in files if format_of(file.name) != "text")}
        is_root = folder == glob.root
        if leads_to_rows or (is_root and not files):
            around.refuse_lake_at(folder, map(_name, entries.folders))
            if is_root:
                around.refuse_lake_above(folder)
        for link in leads_to_rows.intersection(entries.links):
            around.refuse_lake_above(link)
        around.refuse_unfinished_at(folder, map(_name, entries.folders))
        if is_root and ("=" in _name(folder) or any(file.path == folder for file in files)):
            around.refuse_unfinished_above(folder)
        if not entered and glob.matches(folder):
            _refuse_bare_partition(folder, entries)
        pending += entered
        yield from files


class _Glob:
    """A location as the folder to start from, and a pattern for the paths below it, which may be empty."""

    def __init__(self, location: str, around: Surroundings) -> None:
        root = location
        # What exists is taken literally, so brackets in a real folder's name are not a pattern.
        while _WILDCARD.search(root) and not around.exists(root):
            root = root.rpartition("/")[0]
        if root == S3[:-1]:
            raise ConfigError(f"{location} must name one bucket.")
        self._start = len(f"{root}/")
        is_top = "/" not in root  # "" or "C:", which name the top of a disk only with their slash
        self.root = f"{root}/" if is_top else root
        pattern = location[self._start :]
        self._is_wanted = _matcher([pattern, f"{pattern}/**"])
        self._leads_there = _matcher(_leading_patterns(pattern))

    def matches(self, path: str) -> bool:
        return self._is_wanted(path[self._start :])

    def may_match_in(self, folder: str) -> bool:
        return self.matches(folder) or self._leads_there(folder[self._start :])


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    if not patterns[0]:
        return lambda _: True
    from wcmatch import glob

    return glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _leading_patterns(pattern: str) -> list[str]:
    """`a*/b/*.csv` gives `a*`, `a*/b` and `a*/b/*.csv`."""
    return [pattern[: slash.start()] for slash in re.finditer("/|$", pattern)]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_scratch(folder: str) -> bool:
    return folder in (SPARK_SCRATCH, "__MACOSX") or (folder.startswith(".") and "=" not in folder)


def _refuse_bare_partition(folder: str, entries: Entries) -> None:
    if "=" in _name(folder) and all(is_marker(file.name) for file in entries.files):
        raise InputError(f"The partition {folder} holds no data. Write it again, or remove it if none is due.")


def _is_data(file: File, around: Surroundings, quiet: bool) -> bool:
    if is_marker(file.name) or around.is_own_output(file.path):
        return False
    name = file.name.lower()
    is_readme = name.startswith("readme") and name.endswith(("readme", ".txt"))
    is_other = name.startswith(".") or is_readme or name.endswith(_NOTE_SUFFIXES + _SCRIPT_SUFFIXES)
    if is_other and not quiet:
        log.warning("Not read, since it is hidden or no table: %s", file.path)
    return not is_other
