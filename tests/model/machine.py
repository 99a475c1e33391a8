"""The rules that Hypothesis draws from, and `play`, which tells one seed's story."""

import sys
import traceback
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, assume
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.invariants import Broken
from tests.model import application, checks, commands, features, reshaping
from tests.model.disturbances import NEWER_ROWS, Calm, disturbances, during_a_copy
from tests.model.mirror import INTERVALS, WIDTH
from tests.model.shapes import MONTHS, STEP, id_shapes, time_shapes
from tests.model.story import Story
from tests.world import World

WHICH = st.sampled_from(range(6))
HELD_MONTHS = st.sampled_from([None, None, -4, -5, -3, -7])
STRAYS = st.sampled_from([1, 1, 1, 0, 2, 10**9])
JUMPS = st.sampled_from([2, 5, 1000])
"""These two count ranges of ids."""
SEQUELS = st.sampled_from(["resume", "resume", "abort", "abort", None])
SETTINGS = hypothesis.settings(
    max_examples=1,
    stateful_step_count=12,
    phases=[Phase.generate],
    derandomize=False,
    database=None,
    deadline=None,
    verbosity=Verbosity.quiet,
    suppress_health_check=list(HealthCheck),
)


class _Stop(BaseException):
    """Takes a failure past Hypothesis, which would try to repeat it. A race that fails once is a fault too."""


class Machine(RuleBasedStateMachine):
    """What is drawn never depends on the database, so a seed draws the same story whatever the product does."""

    def __init__(self, story):
        super().__init__()
        self.story = story

    @initialize(data=st.data(), salt=st.sampled_from(range(1000)), policy=commands.POLICIES)
    def begin(self, data, salt, policy):
        assume(salt)  # Hypothesis always starts with its simplest example, which would be the same for every seed.
        story = self.story
        story.begin(data.draw(self.shapes(story.world.citus)), policy)
        commands.write_policy(story, policy)
        for _ in range(data.draw(st.sampled_from([0, 1, 2, 2, 3, 4]))):
            self.add_feature(data.draw(features.features()))
        # The first run does most of the removing, so holds must often be there before it.
        if data.draw(st.sampled_from([False, False, True])):
            self.add_hold(data.draw(st.booleans()), data.draw(HELD_MONTHS))
        self.prepare(data)

    def prepare(self, data):
        """What else may come before the first run."""

    @rule(yes=st.booleans(), disturbance=disturbances())
    def run_now(self, yes, disturbance):
        if self.story.is_plain():
            commands.convert(self.story, True, disturbance)
        else:
            commands.run_now(self.story, yes, disturbance)

    @rule(disturbance=disturbances(), change=commands.POLICY_CHANGES, yes=st.booleans())
    def change_policy_and_run(self, disturbance, change, yes):
        commands.write_policy(self.story, replace(self.story.mirror.policy, **change))
        self.run_now(yes, disturbance)

    @rule(yes=st.booleans(), disturbance=disturbances())
    def rescue(self, yes, disturbance):
        if self.story.is_plain():
            commands.convert(self.story, yes, disturbance)
        else:
            commands.rescue(self.story, yes, disturbance)

    @rule(which=WHICH, yes=st.booleans(), disturbance=disturbances())
    def restore(self, which, yes, disturbance):
        if not self.story.mirror.removed():
            commands.write_policy(self.story, replace(self.story.mirror.policy, retain=2, archive=True))
            self.run_now(True, Calm())
            self.agrees_with_the_mirror()
        commands.restore(self.story, which, yes, disturbance)

    @rule(on_ancestor=st.booleans(), offset=HELD_MONTHS)
    def add_hold(self, on_ancestor, offset):
        commands.add_hold(self.story, on_ancestor, offset)

    @rule(which=WHICH)
    def release_hold(self, which):
        commands.release_hold(self.story, which)

    @rule()
    def pause_or_resume(self):
        commands.pause_or_resume(self.story)

    @rule(drawn=features.features())
    def add_feature(self, drawn):
        features.prepare(self.story, drawn)
        features.add(self.story, drawn)

    @rule(offset=MONTHS, which=WHICH, new_offset=st.none() | MONTHS)
    def update(self, offset, which, new_offset):
        application.update(self.story, offset, which, new_offset)

    @rule(offset=MONTHS, which=WHICH)
    def delete(self, offset, which):
        application.delete(self.story, offset, which)

    @invariant()
    def agrees_with_the_mirror(self):
        checks.after_every_action(self.story)

    def teardown(self):
        """Every story ends with two approved runs: one to finish what is left, and one to act on what that left."""
        if not self.story.journal:
            return
        try:
            if error := sys.exception():
                raise error
            if self.story.mirror.paused_at:
                self.pause_or_resume()
            for _ in range(2):
                self.run_now(True, Calm())
                self.agrees_with_the_mirror()
                if reshaping.has_unfinished_copy(self.story):
                    commands.abort(self.story, "split")
                    self.agrees_with_the_mirror()
        except Exception as error:
            raise _Stop from error


class TimeMachine(Machine):
    shapes = staticmethod(time_shapes)

    def prepare(self, data):
        if self.story.shape.plain:
            self.convert(data.draw(st.booleans()), data.draw(disturbances()), data.draw(SEQUELS))
        if self.story.shape.plain or self.story.shape.wide > 1:
            self.split(data.draw(during_a_copy(True)), data.draw(SEQUELS))

    def convert(self, no_default, disturbance, then):
        commands.convert(self.story, True, disturbance, no_default, then)
        self.agrees_with_the_mirror()

    @rule(disturbance=during_a_copy(True), then=SEQUELS)
    def split(self, disturbance, then):
        if self.story.is_plain():
            self.convert(not self.story.shape.default, disturbance, then)
        else:
            commands.split(self.story, disturbance, then)

    @rule(disturbance=disturbances(), interval=st.sampled_from(list(INTERVALS)))
    def change_interval_and_run(self, disturbance, interval):
        self.change_policy_and_run(disturbance, {"interval": interval}, True)

    @rule(disturbance=during_a_copy(False))
    def move(self, disturbance):
        self.change_policy_and_run(disturbance, {"move": True, "retain": max(self.story.mirror.policy.retain, 3)}, True)

    @rule(offset=st.sampled_from([-7, -7, -8, -9]))
    def backfill(self, offset):
        application.backfill(self.story, offset)

    @rule(offset=MONTHS)
    def insert(self, offset):
        application.insert(self.story, offset)


class IdMachine(Machine):
    shapes = staticmethod(id_shapes)

    def prepare(self, data):
        if data.draw(st.booleans()):
            self.stray(data.draw(STRAYS))
        if data.draw(st.sampled_from([False, False, True])):
            self.jump(data.draw(JUMPS), data.draw(st.sampled_from([0, 2, 12])))
        if data.draw(st.sampled_from([False, False, True])):
            self.hold_ids(data.draw(st.booleans()), data.draw(WHICH))
        if self.story.shape.time_column and data.draw(st.booleans()):
            self.run_now(True, data.draw(NEWER_ROWS))

    @rule(
        steps=st.sampled_from([4, 12, 12, 25]),
        step=st.sampled_from([STEP, STEP // 10]),
        offset=st.sampled_from([0, -4, -4, -5]),
        disturbance=disturbances() | NEWER_ROWS,
    )
    def use_ids_and_run(self, steps, step, offset, disturbance):
        application.use_ids(self.story, steps * STEP, step, offset)
        self.run_now(True, disturbance)

    @rule(ranges_ahead=STRAYS)
    def stray(self, ranges_ahead):
        application.stray(self.story, ranges_ahead)

    @rule(ranges=JUMPS, rows=st.sampled_from([0, 2, 12]))
    def jump(self, ranges, rows):
        application.jump(self.story, ranges)
        if rows:
            application.use_ids(self.story, rows * STEP, STEP, -4)

    @rule(on_ancestor=st.booleans(), which=WHICH)
    def hold_ids(self, on_ancestor, which):
        commands.add_hold(self.story, on_ancestor, ids=(which * WIDTH + 5, which * WIDTH + 6))


@dataclass
class Result:
    seed: int
    journal: list = field(default_factory=list)
    totals: Counter = field(default_factory=Counter)
    error: Exception | None = None

    def report(self, server):
        replay = f"To replay it: make soak SERVER={server} SEED={self.seed}"
        cause = [f"Broken: {self.error}"] if isinstance(self.error, Broken) else traceback.format_exception(self.error)
        return "\n".join([*self.journal, "".join(cause), replay])


def _no_constant(*_, **__):
    return None


def play(host, seed):
    """Every fourth seed is a story of ids."""
    result, machine = Result(seed), IdMachine if seed % 4 == 3 else TimeMachine
    with TemporaryDirectory() as folder, host.database() as dsn, closing(World(host, dsn, Path(folder))) as world:
        story = Story(world)
        result.journal, result.totals = story.journal, story.totals
        # Hypothesis mixes in numbers from the project's source, so a seed would not outlive the fix of its fault.
        with story.cleanup, patch.object(HypothesisProvider, "_maybe_draw_constant", _no_constant, create=True):
            try:
                run_state_machine_as_test(hypothesis.seed(seed)(lambda: machine(story)), settings=SETTINGS)
            except _Stop as stop:
                result.error = stop.__cause__
    return result
