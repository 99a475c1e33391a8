"""Reads whether each copy that is under way can still keep up with its partition."""

from collections.abc import Sequence
from dataclasses import replace

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl import copy_log
from scheduler.errors import Stale
from scheduler.model.observation import Observation


def read(db: Database, observations: Sequence[Observation]) -> None:
    """A log that cannot be read just now is no reason to give its copy up. The swap checks it again."""
    copying = [observed for observed in observations if observed.memory.copies]
    questions = {copy: copy_log.intact(observed.table, copy) for observed in copying for copy in observed.memory.copies}
    answers = measure.probe(db, questions)
    broken = {copy for copy, answer in answers.items() if isinstance(answer, Stale) or not answer}
    for observed in copying:
        observed.memory.copies = [replace(copy, intact=copy not in broken) for copy in observed.memory.copies]
