"""`python -m benchmarks [NAME...]` prints one Markdown table."""

import sys

from benchmarks import archives, bulk, cluster, commands, rows, shapes, splitting, stalls, tenants_and_ids

GROUPS = {
    group.__name__: group
    for group in (
        *(stalls.stalls, bulk.idle, bulk.idle_large, bulk.create, bulk.drop, bulk.drop_half, bulk.one_long_table),
        commands.commands,
        *(tenants_and_ids.idle_tenants, tenants_and_ids.idle_ids),
        *(rows.rescue, rows.convert, rows.audit, rows.drop_or_delete),
        *(archives.archive, archives.archive_wide, archives.archive_memory),
        *(splitting.split, splitting.split_finely, splitting.move),
        *(shapes.shapes, shapes.latency, shapes.soak, cluster.cluster),
    )
}

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"No benchmark is called {min(unknown)}. Choose from: {' '.join(GROUPS)}")
print("| work | lifecycle | peers and notes | best peer / lifecycle |\n|---|---|---|---|")
for name in sys.argv[1:] or GROUPS:
    GROUPS[name]()
