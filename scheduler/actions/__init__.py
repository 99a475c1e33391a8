"""One file for each action. Each is pure, returns steps and findings, and imports no other.

A file that has an `ORDER` is part of every run. It offers `needs(situation)`, which says what must be read of a
table, and `plan(situation)`. The others belong to one command.
"""
