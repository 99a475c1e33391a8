"""The `lifecycle` commands, and the policy. Any command may refuse: what counts is what it did to the rows."""

from hypothesis import strategies as st

from tests.model import checks
from tests.model.disturbances import Calm, Kill
from tests.model.mirror import BEGINNING, END, GRACES, Hold, Policy, expect, time_of
from tests.world import month

POLICY_KEYS = {
    "retain": st.sampled_from([2, 2, 1, 1, 3, 12]),
    "ahead": st.sampled_from([1, 2]),
    "expire": st.sampled_from(["drop"] * 5 + ["detach"]),
    "grace": st.sampled_from([None, None, None, *GRACES]),
    "archive": st.sampled_from([False, True, True]),
    "subpartition": st.sampled_from([False] * 4 + [True]),
    "columnar": st.booleans(),
    "create_with": st.sampled_from(["auto", "attach"]),
    "late_rows": st.sampled_from(["report", "expire"]),
}
POLICIES = st.builds(Policy, **POLICY_KEYS)
POLICY_CHANGES = st.sampled_from(["retain", "retain", "archive", "grace", *POLICY_KEYS]).flatmap(
    lambda key: st.fixed_dictionaries({key: POLICY_KEYS[key]})
)


def write_policy(story, policy):
    story.mirror.policy = policy
    drops = policy.expire == "drop"
    subpartition = policy.subpartition and not story.distributed
    columnar = story.world.citus and policy.columnar and policy.retain > 1 and not subpartition
    settings = {
        "retain": f"{policy.retain} months",
        "ahead": f"{policy.ahead} months",
        "expire": policy.expire,
        "grace": policy.grace if drops else None,
        "archive": "archive" if policy.archive and drops else None,
        "subpartition": {"hash": "id", "count": 2} if subpartition else None,
        "columnar_after": "1 month" if columnar else None,
        "create_with": policy.create_with,
        "late_rows": policy.late_rows,
        "retry_for": "300 ms",
    }
    settings["max_pause"] = "1 second"  # So that what a story does depends less on how busy the machine is.
    story.world.policy(**settings)
    story.note("policy", {key: value for key, value in settings.items() if value})


def _run(story, arguments, disturbance, yes=False):
    """Runs the command, has the mirror follow what it recorded, and returns its outcome."""
    arguments = [*arguments, "--yes"] if yes else arguments
    story.note(arguments[0], *arguments[1:], "" if disturbance == Calm() else f"with {disturbance}")
    story.mirror.command_began(yes)
    with disturbance.around(story) as dsn:
        if story.subscriber and yes:
            story.subscriber.said_yes = True
        outcome = story.world.run(*arguments, code=None, dsn=dsn)
    was_cut = outcome.code == 3 and isinstance(disturbance, Kill)
    story.journal.append(f"    exit {outcome.code}: {' '.join((outcome.out or outcome.err).split())[-400:]}")
    story.totals[f"exit {outcome.code}"] += 1
    expect(outcome.code in (0, 1) or (outcome.code, arguments[0]) == (2, "hold") or was_cut, "exit", outcome.text)
    checks.follow_history(story)
    return outcome


def run_now(story, yes, disturbance):
    outcome = _run(story, ["run-now"], disturbance, yes)
    story.afterwards.append(lambda: checks.the_audit_is_true(story))
    if outcome.code == 0:
        story.mirror.run_succeeded(yes)
        if disturbance == Calm() and not story.mirror.paused_at:
            story.afterwards.append(lambda: checks.after_a_complete_run(story))


def rescue(story, yes, disturbance):
    _run(story, ["rescue", "events"], disturbance, yes)


def convert(story, extend_keys, disturbance):
    _run(story, ["convert", "events", "--by", "at", *(["--extend-keys"] if extend_keys else [])], disturbance, True)


def restore(story, which, yes, disturbance):
    if removed := story.mirror.removed():
        _run(story, ["restore", "events", removed[which % len(removed)]], disturbance, yes)
        for hold in story.world.run("hold", "list", "--format", "json").json:
            placed = Hold(time_of(hold["from"], BEGINNING), time_of(hold["to"], END), story.now())
            story.mirror.holds.setdefault(hold["id"], placed)


def add_hold(story, on_ancestor, offset):
    """On the second day of one month, or with no `offset`, on all rows."""
    arguments = ["hold", "add", story.top if on_ancestor else "events", "--reason", "a case", "--format", "json"]
    lower, upper = BEGINNING, END
    if offset is not None:
        lower, upper = month(offset).replace(day=2), month(offset).replace(day=3)
        arguments += ["--from", f"{lower:%Y-%m-%d}", "--to", f"{upper:%Y-%m-%d}"]
    outcome = _run(story, arguments, Calm())
    if outcome.code == 0:
        story.mirror.holds[outcome.json[0]["id"]] = Hold(lower, upper, story.now())


def pause_or_resume(story):
    if story.mirror.paused_at:
        if _run(story, ["resume", "events"], Calm()).code == 0:
            story.mirror.paused_at = None
    elif _run(story, ["pause", "events", "--reason", "a bad night"], Calm()).code == 0:
        story.mirror.paused_at = story.now()


def release_hold(story, which):
    if numbers := sorted(story.mirror.holds):
        number = numbers[which % len(numbers)]
        if _run(story, ["hold", "release", number], Calm()).code == 0:
            del story.mirror.holds[number]
