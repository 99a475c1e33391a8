"""A model-based test. Each seed is one story: a table, and things done to it, checked against a plain mirror.

shapes.py        how the table is partitioned, and its first rows
keys.py          what it is partitioned by: a time in one of four forms, or an id
features.py      what else reaches it: keys, triggers, row security, columns, publications
application.py   inserts, updates and deletes
commands.py      the `lifecycle` commands, and the policy
disturbances.py  what goes on during a command: a kill, DDL, a hold, writes, an old snapshot
mirror.py        which rows there should be, and when one may leave
id_mirror.py     the same for ranges of ids
reshaping.py     what a split, a re-cut, a move and a conversion must and must not change
siblings.py      what a new partition must have
checks.py        what is compared after every action
machine.py       the Hypothesis rules, which draw all of these
"""
