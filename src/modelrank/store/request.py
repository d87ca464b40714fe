"""Where and as what a run is to be published. Checked before any work is done."""

import os
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from pathlib import Path

from modelrank.core.errors import ConfigError
from modelrank.core.forks import refuse_stalled_polars
from modelrank.core.locations import S3, plain_location
from modelrank.store.bucket import Bucket
from modelrank.store.folder import Folder
from modelrank.store.history import History, StoredRun, read_history
from modelrank.store.place import Place

_RUN_ID = re.compile(r"\w[\w.:+=@~, -]*")
_LONGEST_ID = 250  # bytes, as in Airflow; file systems allow 255


@dataclass(frozen=True)
class PublishRequest:
    place: Place
    run_id: str
    as_of: datetime
    """In the zone that it was given in."""
    is_as_of_given: bool
    replace: bool
    _known: list[StoredRun] = field(default_factory=list, compare=False, repr=False)

    def history(self) -> History:
        """As it is now. A job looks several times, and reads each run once."""
        history = read_history(self.place, known=self._known)
        self._known[:] = history.runs
        return history

    def as_of_to_store(self, stored: datetime | None) -> datetime:
        """A retry or a correction keeps the stored run's place in history, unless a correction is given another."""
        if stored is None or (self.replace and self.is_as_of_given):
            return self.as_of
        return stored


def publish_request(
    output_dir: Callable[[str, datetime], str | os.PathLike[str]],
    run_id: str | None,
    as_of: datetime | date | str | None,
    replace: bool,
) -> PublishRequest:
    """`output_dir` may depend on the run's id and time."""
    now = datetime.now(UTC)
    if run_id is None:
        run_id = f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
    if not (isinstance(run_id, str) and _RUN_ID.fullmatch(run_id) and len(run_id.encode()) <= _LONGEST_ID):
        raise ConfigError(
            f"{run_id!r} cannot be a run id, since it names a folder. Start with a letter or digit, "
            f"and use up to {_LONGEST_ID} letters, digits, spaces and _ . : + = @ ~ , -"
        )
    moment = now if as_of is None else _with_offset(as_of)
    if moment - now > timedelta(days=366):
        raise ConfigError(f"as_of is {moment:%Y-%m-%d}, over a year ahead. That run would stay the latest until then.")
    place = output_place(output_dir(run_id, moment))
    return PublishRequest(place, run_id, moment, is_as_of_given=as_of is not None, replace=replace)


def output_place(output_dir: str | os.PathLike[str]) -> Place:
    refuse_stalled_polars()
    if not os.fsdecode(output_dir):
        raise ConfigError("The path of the output folder is empty.")
    location = plain_location(output_dir)
    if location.startswith(S3):
        return Bucket(location)
    if re.search(r"[?\\]", location):
        raise ConfigError(
            f"DuckDB cannot work in {location}, whose path has a ? or a backslash. Choose another folder."
        )
    return Folder(Path(location))


def output_file(path: str) -> tuple[Place, str]:
    """The place and the name of one file."""
    location = plain_location(path)
    if not location.startswith(S3):
        return Folder(Path(location).parent), Path(location).name
    if "/" not in location.removeprefix(S3):
        raise ConfigError(f"{path} names a bucket, and no file in it.")
    folder, _, name = location.rpartition("/")
    return Bucket(folder), name


def _with_offset(moment: datetime | date | str) -> datetime:
    """A time without a zone is UTC, so that a job means the same on every machine."""
    try:
        parsed = datetime.fromisoformat(moment.strip()) if isinstance(moment, str) else moment
        if not isinstance(parsed, datetime):
            parsed = datetime.combine(parsed, time())
        # A zone's name is not stored, so paths must see the bare offset that a retry will see.
        zone = timezone(parsed.utcoffset() or timedelta(0))
        in_utc = parsed.replace(tzinfo=zone).astimezone(UTC)  # overflows at the ends of the calendar
        return in_utc.astimezone(zone)
    except (ValueError, TypeError, OverflowError):
        raise ConfigError(f"as_of is {moment!r}. Give an ISO date or time: 2026-01-31, 2026-01-31T02:00Z.") from None
