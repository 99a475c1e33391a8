"""Archives in S3 and Azure, on moto and Azurite. Both run on loopback, with made-up credentials."""

import base64
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import fsspec
import pytest

from scheduler.archives import storage
from scheduler.errors import LifecycleError
from tests.promises.support import contents
from tests.world import eventually, month, named

OLD = named(-3)


@contextmanager
def _environment(**settings):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "FSSPEC_")):
                patch.delenv(name)
        for name, value in {**settings, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    credentials = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    yield settings | credentials
    server.stop()


@pytest.fixture(scope="module")
def az(tmp_path_factory):
    program = shutil.which("azurite-blob", path=f"{Path(sys.prefix, 'node_modules/.bin')}:{os.environ['PATH']}")
    if not program:
        pytest.skip("Azurite is not installed")
    key, log = base64.b64encode(b"dummy").decode(), tmp_path_factory.mktemp("azurite") / "log"
    options = (
        "--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    )
    with log.open("w") as file:
        settings = os.environ | {"AZURITE_ACCOUNTS": f"dummy:{key}"}
        process = subprocess.Popen([program, *options.split()], env=settings, stdout=file, stderr=file, cwd=log.parent)
    try:
        address = eventually(lambda: re.search(r"listens on (http://127\.0\.0\.1:\d+)", log.read_text()))[1]
        # With a connection string, adlfs asks no identity service for a token.
        account = f"DefaultEndpointsProtocol=http;AccountName=dummy;AccountKey={key};BlobEndpoint={address}/dummy"
        yield {"AZURE_STORAGE_CONNECTION_STRING": account}
    finally:
        process.kill()
        process.wait()


@pytest.fixture(params=["s3", "az"])
def store(request, tmp_path):
    """The file system, and the URL of a bucket that is yet to be made."""
    with _environment(**request.getfixturevalue(request.param)):
        fsspec.get_filesystem_class(request.param).clear_instance_cache()  # One may point at an earlier server.
        system = fsspec.filesystem(request.param, use_listings_cache=False)
        yield system, f"{request.param}://cold-{os.urandom(4).hex()}"


@pytest.mark.parametrize(("form", "data"), [("copy", "copy.zst"), ("parquet", "parquet")])
def test_an_archive_from_its_drop_to_its_restore(one, store, form, data):
    system, bucket = store
    one.table(range(-3, 2), rows=4)
    one.policy(archive=f"{bucket}/app", archive_format=form)
    assert "was not archived" in one.run("run-now", code=1).out
    system.mkdir(bucket)
    one.converge()
    one.run("restore", "events", OLD)
    one.insert(month(-3))
    rows = contents(one, OLD)
    one.run("hold", "release", 1)
    one.converge()
    older = "parquet.superseded" if form == "parquet" else data
    assert sorted(name.split(".", 3)[3] for name in system.find(bucket)) == sorted(
        ["json", "json.superseded", data, older]
    )
    assert one.findings() == {}
    for alone in ([], ["--from", bucket + "/app"]):
        assert "2 read back whole" in one.run("archive", "verify", *alone).out
    one.run("restore", "events", OLD)
    assert contents(one, OLD) == rows
    for name in system.glob(f"{bucket}/**/*.{data}"):
        system.pipe(name, bytes(system.size(name)))
    assert "is damaged" in one.run("archive", "verify", code=1).out


def test_parts_grow_with_the_file_and_an_upload_that_fails_leaves_none(store, monkeypatch):
    system, bucket = store
    system.mkdir(bucket)
    monkeypatch.setattr(storage, "_FIRST_PARTS", 5 << 20)
    monkeypatch.setattr(storage, "_PARTS_AT_FIRST_SIZE", 2)
    blocks = [os.urandom(1 << 20) for _ in range(40)]
    with pytest.raises(LifecycleError), storage.writing(f"{bucket}/file") as file:
        file.write(b"".join(blocks[:6]))
        raise OSError
    assert not storage.exists(f"{bucket}/file")
    with storage.writing(f"{bucket}/file") as file:
        for block in blocks:
            file.write(block)
    assert system.cat(f"{bucket}/file") == b"".join(blocks)
    if bucket.startswith("s3"):  # Its ETag ends in the number of parts: 5, 5, 9, 18 and 3 MB.
        assert system.info(f"{bucket}/file")["ETag"].endswith('-5"')


def test_a_file_is_not_deleted_for_a_copy_that_differs(store, monkeypatch):
    system, bucket = store
    system.mkdir(bucket)
    system.pipe(f"{bucket}/old", b"rows")
    monkeypatch.setattr(system, "cp_file", lambda old, new: system.pipe(new, b"ro"))
    with pytest.raises(LifecycleError, match="not a true copy"):
        storage.rename(f"{bucket}/old", f"{bucket}/new")
    assert system.cat(f"{bucket}/old") == b"rows"


def test_the_largest_object_that_s3_takes_fits_its_limits_on_parts():
    parts = []
    while (written := sum(parts)) < 5 * 10**12:
        parts.append(storage.part_size(written))
    assert len(parts) <= 10_000 and max(parts) <= 5 << 30
