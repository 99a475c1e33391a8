"""What a new partition must have in common with the three newest."""

from tests.model.mirror import expect

_TRAITS = """
    WITH RECURSIVE tree (oid, path) AS (
        SELECT %s::regclass::oid, '' COLLATE "C"
        UNION ALL SELECT inhrelid, path || pg_get_partkeydef(inhparent) || ' ' || pg_get_expr(relpartbound, 0)
        FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid)
    SELECT path, ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
    FROM tree JOIN pg_class c USING (oid) WHERE relkind = 'r'"""


def _traits(story, partition):
    """Its layout, unless that is by hash, which only `subpartition` decides. And the key that all its leaves have."""
    leaves = story.all(_TRAITS, [partition])
    traits = set.intersection(*(set(keys) for _, keys in leaves)) if leaves else set()
    return traits | {path for path, _ in leaves if path and not path.startswith("HASH")}


def shared_traits(story):
    spans = {name: span for name, span in story.spans().items() if span and "lifecycle_copy" not in name}
    newest = sorted(spans, key=spans.get)[-3:]
    return set.intersection(*(_traits(story, name) for name in newest)) if newest else set()


def new_partitions_match(story, shared, records):
    policy, spans = story.mirror.policy, story.spans()
    for name in (record["partition"] for record in records if record["action"] == "create"):
        schema, _, bare = name.rpartition(".")
        expect(schema == (policy.schema or ""), "conventions", f"{name} is in the wrong schema")
        expect(bare.startswith("own_") == policy.own_names, "conventions", f"{name} has the wrong name")
        if name in spans and not policy.subpartition:
            lacking = shared - _traits(story, name)
            expect(not lacking, "siblings", f"{name} lacks what the newest partitions had: {sorted(lacking)}")
            story.totals["partitions compared with their siblings"] += 1
