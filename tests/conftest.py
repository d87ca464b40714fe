import gc
import os
import secrets
import threading
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
# On tiny tables, waking a thread on another core costs more than its work. So each test process keeps to one core.
if CORES and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    os.sched_setaffinity(0, [CORES[int(worker.removeprefix("gw")) % len(CORES)]])

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=600)
settings.load_profile("seeded")


@pytest.fixture
def every_core():
    """For jobs that must race. Processes that are started inherit the cores, and forked ones are given them."""
    own = os.sched_getaffinity(0) if CORES else None
    if own:
        os.sched_setaffinity(0, CORES)
    yield
    if own:
        os.sched_setaffinity(0, own)


def pytest_collection_finish():
    from modelrank.core.tables import StepTable

    @cache
    def required_and_constrained(table):
        columns = table.to_schema().columns.values()
        return [each.name for each in columns if not each.nullable], any(each.checks for each in columns)

    def may_be_invalid(table, frame):
        required, is_constrained = required_and_constrained(table)
        return is_constrained or bool(required and any(frame[required].null_count().row(0)))

    StepTable.must_be_validated = classmethod(may_be_invalid)
    gc.freeze()  # the libraries' objects last to the end


@pytest.fixture(scope="module")
def browser():
    from browsing import chromium

    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def s3_server():
    """A client of a moto server on loopback. The dummy keys keep every library from looking elsewhere for some."""
    import boto3
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    from support import KEY, SECRET

    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield boto3.client("s3")
    server.shutdown()


@pytest.fixture
def bucket(s3_server):
    name = f"bucket-{secrets.token_hex(6)}"
    s3_server.create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, tmp_path):
    """An empty place of each kind."""
    return str(tmp_path / "place") if request.param == "disk" else f"{request.getfixturevalue('bucket')}/place"
