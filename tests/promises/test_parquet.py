"""A Parquet archive gives back every value, and other programs find each row in it once."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import duckdb
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

from scheduler.archives import copy_text, parquet_format, storage, stored
from scheduler.db import column_types
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, idents
from scheduler.errors import LifecycleError, Rejected
from tests.promises import values
from tests.promises.support import PATIENT, contents, finished, other_database, record_of
from tests.promises.test_crashes import pgbouncer
from tests.world import COLUMNS, eventually, month, named, names

OLD = named(-3)
PARQUET = {"archive": "kept", "archive_format": "parquet"}
IMPATIENT = {"retry_for": "100 ms", "lock_timeout": "20 ms"}


def expired_table(world, columns=COLUMNS, months=range(-3, 2), **policy):
    world.table(months, rows=4, columns=columns)
    world.policy(**{**PARQUET, **PATIENT, **policy})


def glob(world):
    return f"{world.folder}/kept/*/public.events/*.parquet"


def duck(statement):
    # It would otherwise download an extension that it lacks.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        return connection.execute(statement).fetchall()


def rows_in_glob(world):
    return sum(pq.read_metadata(path).num_rows for path in world.folder.glob("kept/*/*/*.parquet"))


def archive_and_restore(world):
    before = contents(world)
    world.converge()
    assert not world.exists(OLD)
    world.run("restore", "events", OLD)
    assert contents(world) == before


def test_any_values_of_any_types_come_back_the_same(plain, monkeypatch):
    plain.sql(*values.TYPES)
    monkeypatch.setattr(parquet_format, "_BATCH", 60)
    monkeypatch.setattr(parquet_format, "_BATCHES_IN_GROUP", 2)
    location = str(plain.folder / "any.json")

    def lines(table):
        with plain.connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
            return list(map(bytearray, copy))

    @settings(max_examples=120)
    @given(values.tables())
    def round_trip(table):
        types, rows = table
        columns = [{"name": f"c{number}", "type": type} for number, type in enumerate(types)]
        declared = ", ".join(" ".join(column.values()) for column in columns)
        plain.sql(f"DROP TABLE IF EXISTS a, b; CREATE TABLE a ({declared}); CREATE TABLE b (LIKE a)")
        with plain.connection.cursor().copy("COPY a FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        with db.transaction():
            bases = column_types.base_types(db, plain.value("SELECT 'a'::regclass::oid"))
        described = {"format": 3, "table": "a", "partition": "a", "bound": "", "encoding": "UTF8", "columns": columns}
        manifest = stored.write(location, lines("a"), described, bases, lambda rows: None)
        with plain.connection.cursor().copy("COPY b FROM STDIN") as copy:
            for block in stored.read(location, manifest, lambda rows: None):
                copy.write(block)
        assert lines("b") == lines("a")

    with Database(plain.dsn) as db:
        round_trip()


def test_the_edges_of_every_type_come_back_and_can_be_read_by_others(world):
    world.sql(*values.TYPES)
    types = [*values.VALUES, *(["numeric(3,-2)", "numeric(2,5)"] if world.version >= 15 else [])]
    expired_table(world, COLUMNS + "".join(f", c{n} {type}" for n, type in enumerate(types)), range(-4, 2))
    edges = (values.VALUES.get(type, [["0", "NaN"]])[0] for type in types)
    with world.connection.cursor().copy("COPY events FROM STDIN") as copy:
        for number, row in enumerate(zip_longest(*edges)):
            copy.write_row((number, month(-3), None, *row))
    rows = world.count(OLD) + 4
    world.run("run-now", "--yes")
    files = world.folder.glob("kept/*/*/*.parquet")
    assert len(pandas.concat(pandas.read_parquet(f, dtype_backend="pyarrow") for f in files).to_dict("records")) == rows
    assert len(duck(f"SELECT COLUMNS(*)::text FROM '{glob(world)}'")) == rows
    (one, other) = (pq.read_schema(path) for path in world.folder.glob("kept/*/*/*.parquet"))
    assert one == other
    world.sql("CREATE TABLE expected (LIKE events)")
    edges = (values.VALUES.get(type, [["0", "NaN"]])[0] for type in types)
    with world.connection.cursor().copy("COPY expected FROM STDIN") as copy:
        for number, row in enumerate(zip_longest(*edges)):
            copy.write_row((number, month(-3), None, *row))
    world.insert(month(-3), 4, "expected")
    world.run("restore", "events", OLD)
    assert contents(world, OLD) == contents(world, "expected")
    assert world.findings() == {}


def test_readers_get_real_types_and_the_manifest_says_which(one):
    one.sql(*values.TYPES)
    more = "cost small_price, due date, tags text[], ratio float8, blob bytea, exact numeric, lifecycle_exact mood"
    expired_table(one, f"{COLUMNS}, {more}")
    one.sql(
        r"""UPDATE events SET (cost, due, tags, ratio, blob, exact, lifecycle_exact)
                = (1.1, '2020-03-04', '{a,"b c",NULL}', 0.5, '\x00ff', 1.10, 'sad')""",
        "UPDATE events SET (cost, due, tags) = ('NaN', 'infinity', '[0:0]={a}') WHERE device_id = 1",
    )
    one.converge()
    manifest = json.loads(next(one.folder.glob("kept/*/*/*.json")).read_text())
    assert [column["stored_as"] for column in manifest["columns"]] == [
        *("int64", "timestamptz", "json", "decimal(8,2)", "date", "list<text>", "float64", "binary", "text", "text")
    ]
    assert (manifest["format"], manifest["exact_column"]) == (3, "lifecycle_exact_")
    assert [row[1] for row in duck(f"DESCRIBE FROM '{glob(one)}'")][:3] == [
        "BIGINT",
        "TIMESTAMP WITH TIME ZONE",
        "JSON",
    ]
    usual, odd, *_ = duck(f"SELECT * EXCLUDE (event_time) FROM '{glob(one)}' ORDER BY device_id")
    expected = (
        0,
        '{"n": 0}',
        Decimal("1.10"),
        date(2020, 3, 4),
        ["a", "b c", None],
        0.5,
        b"\0\xff",
        "1.10",
        "sad",
        None,
    )
    assert usual == expected
    assert odd[2:5] == (None, date.max, None)
    assert odd[-1] == {"cost": "NaN", "due": "infinity", "event_time": None, "tags": "[0:0]={a}"}


def test_the_query_in_the_manual_reads_all_files_and_skips_them_by_time(one):
    one.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (event_time)")
    for number in (10, 11):
        one.partition(f"events_p2025_{number}", f"2025-{number}-01", f"2025-{number + 1}-01")
        one.sql(
            f"""INSERT INTO events SELECT n % 2, '2025-{number}-02'::date + n, jsonb_build_object('temperature', n)
                FROM generate_series(1, 4) n"""
        )
    one.policy(**PARQUET, start=f"{month():%F}")
    one.run("run-now", "--yes")
    manual = (Path(__file__).parents[2] / "docs/archives.md").read_text()
    query = re.sub(r"'\S+\*\.parquet'", f"'{glob(one)}'", re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
    assert duck(query) == [(0, 2, 3.0), (1, 2, 2.0)]
    october = next(one.folder.glob("kept/*/*/*_10.*.parquet"))
    times = pq.read_metadata(october).row_group(0).column(1).statistics
    assert (times.min, times.max) == (datetime(2025, 10, 3, tzinfo=UTC), datetime(2025, 10, 6, tzinfo=UTC))
    whole, footer = october.read_bytes(), pq.read_metadata(october).serialized_size + 8
    october.write_bytes(whole[:4] + bytes(len(whole) - footer - 4) + whole[-footer:])
    assert duck(query) == [(0, 2, 3.0), (1, 2, 2.0)]
    with pytest.raises(duckdb.Error):
        duck(query.replace("2025-11-01", "2025-10-01"))


def test_columns_may_have_any_name(one):
    awkward = ["a.b", "a", "a.list.element", "lifecycle_exact.at", 'ü "%s', "A"]
    types = ["bigint", "int[]", "bigint", "timestamp", "text", "int"]
    columns = ", ".join(f"{ident(name)} {type}" for name, type in zip(awkward, types, strict=True))
    expired_table(one, f"{COLUMNS}, {columns}")
    one.sql(f"UPDATE events SET ({idents(awkward)}) = (device_id, '{{1}}', device_id, event_time, 'x', 1)")
    archive_and_restore(one)


def test_postgis(with_extension):
    world = with_extension("postgis")
    world.admin("CREATE EXTENSION postgis")
    expired_table(world, f"{COLUMNS}, place geometry(PointZ, 4326), area geography")
    world.sql("UPDATE events SET place = 'SRID=4326;POINT(0.1 1e-300 3)', area = 'POLYGON EMPTY' WHERE device_id > 0")
    archive_and_restore(world)


@pytest.mark.parametrize(
    ("encoding", "usual", "readable", "odd"),
    [
        ("EUC_JP", b"\xa4\xa2", "あ", b"\xad\xf0\xa2\xe2"),
        ("WIN1252", b"\x80\xfc", "€ü", b"\x81\t\\"),
        ("SQL_ASCII", b"\xc3\xbc", "ü", b"\xff"),
    ],
    ids=["EUC_JP", "WIN1252", "SQL_ASCII"],
)
def test_another_encoding_is_readable_as_utf8_and_keeps_its_bytes(one, encoding, usual, readable, odd):
    with other_database(one, f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0") as other:
        other.sql("SET client_encoding = 'UTF8'")
        expired_table(other, f"{COLUMNS}, words text")
        other.excuse("placement", "leftovers", "changes", "history")  # The checks cannot read SQL_ASCII.
        for device, value in enumerate((usual, odd)):
            other.sql(
                rf"UPDATE events SET words = convert_from('\x{value.hex()}', '{encoding}') WHERE device_id = {device}"
            )
        with other.unwatched():
            other.run("run-now")
            other.run("restore", "events", OLD)
        assert duck(f"SELECT words, lifecycle_exact.words FROM '{glob(other)}' WHERE device_id = 0") == [
            (readable, None)
        ]
        found = other.sql(f"SELECT convert_to(words, '{encoding}') FROM {OLD} ORDER BY device_id")
        assert found == [(usual,), (odd,), (None,), (None,)]


@pytest.mark.parametrize("columnar", [None, "1 month"])
def test_shards_in_another_encoding_and_columnar_ones(citus, columnar):
    with other_database(citus, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as other:
        expired_table(other, f"{COLUMNS}, wörter text DEFAULT 'ü'", retain="1 year", columnar_after=columnar)
        other.run("run-now")
        assert bool(other.history("columnar")) == bool(columnar)
        other.policy(**PARQUET, **PATIENT)
        other.run("run-now", "--yes")
        other.run("restore", "events", OLD, "--set", "detail=to_jsonb(wörter || 'é')")
        assert duck(f"SELECT DISTINCT wörter FROM '{glob(other)}'") == [("ü",)]
        assert other.sql(f"SELECT wörter, detail FROM {OLD}") == [("ü", "üé")] * 4


def test_behind_pgbouncer_and_with_subpartitions(plain):
    plain.table(range(-2, 2), rows=4)
    bound = f"FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')"
    plain.sql(f"CREATE TABLE {OLD} PARTITION OF events {bound} PARTITION BY LIST (device_id)")
    plain.sql(f"CREATE TABLE part PARTITION OF {OLD} DEFAULT")
    plain.insert(month(-3), 4)
    plain.policy(**PARQUET)
    before = contents(plain)
    with pgbouncer(plain) as dsn:
        plain.run("run-now", dsn=dsn)
        plain.run("archive", "verify", dsn=dsn)
        plain.run("restore", "events", OLD, "--set", "detail=detail", dsn=dsn)
    assert (contents(plain), plain.count("pg_class WHERE relpersistence = 't'")) == (before, 0)


def test_a_range_of_ids_that_is_restored_and_expires_again_is_in_the_glob_once(one):
    one.sql("CREATE TABLE events (id bigint NOT NULL) PARTITION BY RANGE (id)")
    for start in range(0, 50, 10):
        one.partition(f"events_{start}", start or "MINVALUE", start + 10)
    one.sql("INSERT INTO events SELECT generate_series(1, 45)")
    one.policy(**PARQUET, key="id", interval="10 ids", ahead="10 ids", retain="20 ids")
    one.run("run-now", "--yes")
    one.run("restore", "events", "events_10")
    one.run("hold", "release", 1)
    one.run("run-now", "--yes")
    assert rows_in_glob(one) == 19
    for alone in ([], ["--from", one.folder / "kept"]):
        listed = one.run("archive", "list", *alone, "--format", "json").json
        expected = [(None, 10, "stored"), (10, 20, "superseded"), (10, 20, "stored")]
        assert Counter((found["id_from"], found["id_to"], found["state"]) for found in listed) == Counter(expected)


def test_only_the_files_in_the_present_folder_are_superseded(one):
    expired_table(one)
    one.converge()
    shutil.copytree(one.folder / "kept", one.folder / "moved")
    one.policy(**PARQUET | {"archive": "moved"})
    one.run("restore", "events", OLD)
    one.run("hold", "release", 1)
    one.converge()
    assert [len(list(one.folder.glob(f"{root}/*/*/*.parquet"))) for root in ("kept", "moved")] == [1, 1]


def test_restore_finds_an_archive_that_a_copy_of_the_database_has_superseded(one):
    expired_table(one)
    one.converge()
    stored.supersede(record_of(one, "drop", OLD)["detail"]["archive"], is_parquet=True)
    one.run("restore", "events", OLD)
    assert one.count(OLD) == 4


@pytest.mark.parametrize("source", ["generate_series(1, 100000) n", "nothing"])
def test_a_copy_that_the_server_ends_is_an_error_and_leaves_the_connection_usable(one, source):
    with Database(one.dsn) as db:
        with pytest.raises(Rejected, match=r"division by zero|does not exist"):
            list(db.copy_out(f"COPY (SELECT 1 / (n - 90000) FROM {source}) TO STDOUT"))
        assert (b"".join(db.copy_out("COPY (SELECT 1) TO STDOUT")), db.rows_copied) == (b"1\n", 1)


def test_an_empty_partition_and_one_of_many_row_groups(one, monkeypatch):
    monkeypatch.setattr(parquet_format, "_BATCH", 1)
    monkeypatch.setattr(parquet_format, "_BATCHES_IN_GROUP", 2)
    expired_table(one, months=range(-4, 2))
    one.sql(f"TRUNCATE {named(-4)}")
    one.insert(month(-3), 120_000)
    archive_and_restore(one)
    files = [pq.read_metadata(path) for path in sorted(one.folder.glob("kept/*/*/*.parquet"))]
    assert [(file.num_rows, file.num_row_groups > 1) for file in files] == [(0, False), (120_004, True)]


def postponed_drop(world):
    with world.holding("LOCK ONLY events IN ACCESS SHARE MODE"):
        assert "was not dropped" in world.run("run-now", code=1).out


def test_the_glob_finds_each_row_once_through_a_change_a_restore_and_late_rows(world):
    expired_table(world, **IMPATIENT, late_rows="expire")
    world.sql("CREATE TABLE events_default PARTITION OF events DEFAULT")
    postponed_drop(world)
    assert rows_in_glob(world) == 4
    world.policy(**PARQUET, **PATIENT, late_rows="expire")
    world.insert(month(-3))
    world.converge()
    assert rows_in_glob(world) == 5
    world.insert(month(-3), 2)
    world.converge()
    assert rows_in_glob(world) == 7
    world.run("restore", "events", OLD)
    world.run("hold", "release", 1)
    world.converge()
    assert (rows_in_glob(world), record_of_last_drop(world)["rows"]) == (7, 7)
    listed = world.run("archive", "verify", "--format", "json").json
    assert sorted((one["state"], one["rows"], one["verified"]) for one in listed) == [
        *(("stored", 7, True), ("superseded", 2, True), ("superseded", 4, True), ("superseded", 5, True))
    ]
    assert world.findings() == {}


def record_of_last_drop(world):
    return world.history("drop")[-1]


def test_an_archive_of_a_partition_that_was_then_split_is_superseded(one):
    one.table(range(-2, 2), rows=4)
    one.partition("events_wide", month(-4), month(-2))
    one.insert(month(-4), 2)
    one.insert(month(-3), 3)
    one.policy(**PARQUET, **IMPATIENT)
    postponed_drop(one)
    one.policy(**PARQUET, retain="9 months")
    one.run("split", "events", "--yes")
    one.policy(**PARQUET)
    one.converge("--yes")
    assert (rows_in_glob(one), len(one.history("drop"))) == (5, 2)


def test_the_only_copy_of_a_partition_that_someone_else_dropped_is_not_superseded(one):
    expired_table(one, **IMPATIENT)
    postponed_drop(one)
    one.sql(f"DROP TABLE {OLD}")
    one.run("run-now", code=None)
    one.partition(OLD, month(-3), month(-2))
    one.insert(month(-3))
    one.run("run-now", code=None)
    assert (rows_in_glob(one), one.exists(OLD)) == (5, False)


@pytest.mark.parametrize("failing", ["writing", "rename"])
def test_an_archive_that_is_cut_off_is_not_in_the_glob_and_allows_no_drop(one, monkeypatch, failing):
    expired_table(one)
    real = getattr(storage, failing)

    def cut_off(url, *more):
        if failing == "rename" or url.endswith(".json"):
            raise LifecycleError("cut off")
        return real(url, *more)

    with monkeypatch.context() as patch:
        patch.setattr(storage, failing, cut_off)
        assert "cut off" in one.run("run-now", code=1).out
    assert (rows_in_glob(one), one.count(OLD)) == (0, 4)
    assert one.count("lifecycle.archives WHERE starts_with(contents, '{')") == 0
    one.converge()
    assert (rows_in_glob(one), len(one.history("archive"))) == (4, 1)
    states = sorted(found["state"] for found in one.run("archive", "verify", "--format", "json").json)
    assert states == (["stored"] if failing == "rename" else ["stored", "unfinished"])


def test_a_kill_while_it_is_written_leaves_a_file_that_only_archive_list_shows(one):
    expired_table(one)
    dying = (
        "import os, pyarrow.parquet as pq; pq.ParquetWriter.close = lambda self: os.kill(os.getpid(), 9); "
        "from scheduler.__main__ import start; start()"
    )
    assert subprocess.run([sys.executable, "-c", dying, "run-now"], env=os.environ | one.environment()).returncode == -9
    eventually(lambda: not one.lifecycle_connections())
    assert (rows_in_glob(one), one.count(OLD)) == (0, 4)
    one.converge()
    assert rows_in_glob(one) == 4
    assert ".partial is being written, or was left" in one.run("archive", "verify").out


def test_replicas_write_each_archive_once(one):
    expired_table(one, months=range(-20, 2))
    processes = [one.spawn("run-now", "--yes") for _ in range(3)]
    assert [finished(process).code for process in processes] == [0, 0, 0]
    assert (rows_in_glob(one), len(one.history("archive")), one.count()) == (72, 18, 16)


def test_a_damaged_archive_leaves_the_glob_when_it_is_replaced(one):
    expired_table(one, **IMPATIENT)
    postponed_drop(one)
    next(one.folder.glob("kept/*/*/*.parquet")).write_bytes(b"damaged")
    assert "is damaged" in one.run("run-now", code=1).out
    one.converge()
    assert rows_in_glob(one) == 4
    assert "given up" in one.run("archive", "verify").out


def test_a_file_that_does_not_read_back_as_it_was_written_allows_no_drop(one, monkeypatch):
    expired_table(one)
    write = pq.ParquetWriter.write_table

    def faulty(writer, table, **options):
        write(writer, table.set_column(0, "device_id", pa.array([0, 1, 2, 9])), **options)

    monkeypatch.setattr(pq.ParquetWriter, "write_table", faulty)
    assert "does not read back" in one.run("run-now", code=1).out
    assert (one.count(OLD), list(one.folder.glob("kept/*/*/*"))) == (4, [])


def test_a_manifest_that_misdescribes_its_columns_is_damage(one):
    expired_table(one)
    one.converge()
    path = next(one.folder.glob("kept/*/*/*.json"))
    whole = path.read_text()
    for old, new, cause in [("int64", "int32", "its columns are not"), ("stored_as", "as", "is damaged")]:
        path.write_text(whole.replace(old, new))
        assert cause in one.run("archive", "verify", code=1).out
        assert cause in one.run("restore", "events", OLD, code=1).err
    assert not one.exists(OLD)


def test_text_that_pyarrow_would_read_short_is_refused():
    assert [fields.to_pylist() for fields in copy_text.split(bytearray("\ufeffa\t\\N\n".encode()), 2)] == [
        *(["\ufeffa".encode()], [None])
    ]
    with pytest.raises(LifecycleError, match="sent 5 bytes"):
        copy_text.split(bytearray(b"a\tb\r\n"), 2)


def test_a_change_of_format_writes_a_new_archive_and_both_formats_restore(one):
    expired_table(one, months=range(-4, 2), archive_format="copy", retain="3 months")
    before = contents(one)
    one.converge()
    one.policy(archive="kept", **IMPATIENT)
    with one.holding("LOCK ONLY events IN ACCESS SHARE MODE"):
        one.run("run-now", "--yes", code=1)
    one.policy(**PARQUET)
    one.converge("--yes")
    assert record_of(one, "drop", OLD)["detail"]["archive"].replace(".json", ".parquet") in map(
        str, one.folder.rglob("*")
    )
    for name in names([-4, -3]):
        one.run("restore", "events", name)
    assert contents(one) == before


def test_without_the_extra_the_plan_says_so_and_nothing_is_dropped(one, monkeypatch):
    expired_table(one, retain="3 months")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyarrow", None)
        assert ".[parquet]" in one.run("plan").text
        one.policy(**PARQUET)
        assert ".[parquet]" in one.run("plan", code=1).text
        assert "was not archived: Parquet needs an extra" in one.run("run-now", "--yes", code=1).out
        assert one.partitions() == names(range(-3, 2))
    one.converge("--yes")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert ".[parquet]" in one.run("restore", "events", OLD, code=1).err
    assert one.run("archive", "verify", "--format", "json", code=1).json[0]["state"] == "unreadable"
    one.run("archive", "list")


def test_duckdb_finds_nan_and_reads_json_that_only_postgresql_takes(one):
    expired_table(one, rf"""{COLUMNS}, level float8, raw json DEFAULT '"\ud800"'""")
    one.sql(f"UPDATE {OLD} SET level = CASE device_id WHEN 0 THEN 'NaN'::float8 ELSE device_id END")
    one.converge()
    assert duck(f"SELECT raw FROM '{glob(one)}' WHERE level > 100") == [(r'"\ud800"',)]
