"""Lists the data files behind a path, folder, glob or S3 prefix."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from modelrank import limits
from modelrank.errors import ConfigError, InputError
from modelrank.output_layout import is_published
from modelrank.read.storage import S3, File, local_file, reading, s3_objects

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_DATA_SUFFIXES = (".parquet", ".pq", ".parq", *TEXT_SUFFIXES)
_NOTE_SUFFIXES = (".md", ".rst", ".log", ".json", ".toml", ".yaml", ".yml", ".ini", ".html", ".pdf", ".png")
_SCRIPT_SUFFIXES = (".py", ".r", ".sql", ".sh", ".ipynb")
_TABLE_LOGS = ("_delta_log", ".hoodie")
_CREDENTIALS = re.compile(r"://([^/]*@|[^/]*:.*@)|\?.*(signature|credential|token|key)\w*=", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")


def list_files(location: str, *, quiet: bool = False) -> list[File]:
    """The data files at `location`, sorted. What a folder holds besides is either a known marker or reported."""
    if "://" in location and _CREDENTIALS.search(location):
        raise ConfigError("An input URL must not hold credentials. Set them in the usual AWS settings instead.")
    if "://" in location and not location.startswith(S3):
        raise ConfigError(f"Input must be a local path or an s3:// URL, not {location.split('://')[0]}://.")
    with reading(location):
        files = _on_s3(location, quiet) if location.startswith(S3) else _on_disk(location, quiet)
    if not files:
        raise InputError(f"{location} holds no data files: it is empty, or nothing matches it.")
    return sorted(files, key=lambda file: file.path)


def folder_columns(files: Sequence[File]) -> dict[File, dict[str, str | None]]:
    """The columns that hive-partitioned paths keep in their folder names, as text.

    Folders above the data set say nothing about its rows: those that all files share, up to the last plain one.
    """
    paths = [os.path.normpath(file.path).split("/")[:-1] for file in files]
    shared = os.path.commonprefix(paths)  # noqa: RUF071 - on lists it compares whole folders
    above = max((depth for depth, folder in enumerate(shared) if "=" not in folder), default=0)
    return {
        file: {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in (folder.split("=", 1) for folder in folders[above:] if "=" in folder)
        }
        for file, folders in zip(files, paths, strict=True)
    }


def _on_disk(location: str, quiet: bool) -> list[File]:
    path = Path(os.path.expanduser(location)).absolute()  # noqa: PTH111 - Path.expanduser raises on ~typo
    # What exists is taken literally, so brackets in a real folder's name are not a pattern.
    root = next(folder for folder in (path, *path.parents) if folder.exists())
    if root == path and not path.is_dir():
        if is_published(path):
            raise ConfigError(f"{location} is modelrank's own output, not a residual table.")
        return [local_file(path)]
    pattern = str(path.relative_to(root))
    if root != path and not _WILDCARD.search(pattern):
        raise InputError(f"{location} does not exist.")
    if any((root / name).is_dir() for name in _TABLE_LOGS):
        raise _table_format(root)
    # Path.glob would not follow linked folders.
    names = [""] if root == path else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    files: dict[Path, File] = {}
    for match in (root / name for name in names if not any(map(_is_scratch, Path(name).parts[:-1]))):
        for found in _walk(match) if match.is_dir() else [match]:
            if found not in files and not is_published(found) and _is_data(found.parts[len(root.parts) :], root, quiet):
                with reading(str(found)):
                    files[found] = local_file(found)
                limits.FILES.enforce(len(files), location)
    return list(files.values())


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        # Writers' scratch folders come and go during the walk.
        folders[:] = [name for name in folders if name in _TABLE_LOGS or not _is_scratch(name)]
        if "=" in Path(parent).name and not folders and all(map(_is_marker, names)):
            raise InputError(f"The partition {parent} holds no data. Write it again, or remove it if none is due.")
        yield from (Path(parent, name) for name in names)


def _on_s3(url: str, quiet: bool) -> list[File]:
    wildcard = _WILDCARD.search(url)
    root = url[: url.rindex("/", 0, wildcard.start()) + 1] if wildcard else url
    if root == S3:
        raise ConfigError(f"{url} must name one bucket.")
    pattern = PurePosixPath(url[len(root) :]).parts
    objects = s3_objects(root)
    limits.FILES.enforce(len(objects), url)
    files = []
    for file in objects:
        parts = PurePosixPath(file.path[len(root) :].lstrip("/")).parts
        if not parts or (_matches(parts, pattern) and _is_data(parts, root.rstrip("/"), quiet)):
            files.append(file)
    return files


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the pattern matches the object or one of its folders."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts)))
    is_match = bool(parts) and (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0]))
    return is_match and _matches(parts[1:], pattern[1:])


def _is_scratch(folder: str) -> bool:
    return folder in ("_temporary", "_spark_metadata", "__MACOSX") or (folder.startswith(".") and "=" not in folder)


def _is_marker(name: str) -> bool:
    if name.startswith(("._", "~$")) or name.endswith((".crc", "_$folder$")):
        return True
    return name.startswith((".", "_")) and not name.lower().endswith(_DATA_SUFFIXES)


def _is_data(parts: Sequence[str], root: object, quiet: bool) -> bool:
    *folders, name = parts
    if any(folder in _TABLE_LOGS for folder in folders):
        raise _table_format(root)
    if any(map(_is_scratch, folders)) or _is_marker(name):
        return False
    name = name.lower()
    is_readme = name.startswith("readme") and name.endswith(("readme", ".txt"))
    if name.startswith(".") or is_readme or name.endswith(_NOTE_SUFFIXES + _SCRIPT_SUFFIXES):
        if not quiet:
            log.warning("Not read, since it is hidden or no table: %s/%s", root, "/".join(parts))
        return False
    return True


def _table_format(root: object) -> InputError:
    return InputError(
        f"{root} holds a Delta or Hudi table, whose folder keeps deleted rows too. "
        "Read it with that format's library and pass the frame, or export it as Parquet."
    )
