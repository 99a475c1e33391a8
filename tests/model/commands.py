"""The `lifecycle` commands, and the policy. Any command may refuse: what counts is what it did to the rows."""

from dataclasses import replace
from math import inf

from hypothesis import strategies as st

from tests.model import application, checks, reshaping, siblings
from tests.model.disturbances import Calm, Ddl, Kill
from tests.model.mirror import BEGINNING, END, GRACES, WIDTH, Hold, Policy, expect, time_of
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
    "over_by": st.sampled_from([None] * 4 + [-100, 1, 1, 30, 70]),
    "own_names": st.sampled_from([False, False, True]),
    "schema": st.sampled_from([None, None, None, "parts"]),
    "create": st.sampled_from([True] * 9 + [False]),
    "before_expire": st.sampled_from([False, True]),
    "after_create": st.sampled_from([False, True]),
    "archive_for": st.sampled_from([None, 0, 0, 1, 3]),
    "move": st.sampled_from([False] * 5 + [True]),
}
POLICIES = st.builds(Policy, **POLICY_KEYS)
POLICY_CHANGES = st.sampled_from(["retain", "retain", "archive", "grace", "over_by", *POLICY_KEYS]).flatmap(
    lambda key: st.fixed_dictionaries({key: POLICY_KEYS[key]})
)


def write_policy(story, policy):
    drops = policy.expire == "drop"
    # With `time_column` the mirror cannot tell which older partitions could have gone first.
    if policy.over_by and drops and not policy.grace and not story.shape.time_column:
        policy = replace(policy, max_size=max(int(sum(story.sizes().values())) - policy.over_by * 1024, 1024))
    else:
        policy = replace(policy, max_size=None)
    story.mirror.policy = policy
    subpartition = policy.subpartition and not story.distributed
    settings = {
        "retain": _length(story, policy.longest),
        "min_retain": _length(story, policy.retain) if policy.max_size else None,
        "max_size": f"{policy.max_size // 1024} kB" if policy.max_size else None,
        "expire": policy.expire,
        "grace": policy.grace if drops else None,
        "archive": "archive" if policy.archive and drops else None,
        "archive_retain": _archive_retain(story, policy),
        "before_expire": "hooks.see" if policy.before_expire else None,
        "after_create": "hooks.greet" if policy.after_create else None,
        "subpartition": {"hash": "id", "count": 2} if subpartition else None,
        "create_with": policy.create_with,
        "create": policy.create,
        "schema": policy.schema,
    }
    common = dict(story.key.settings, retry_for="300 ms")
    common["max_pause"] = "1 second"  # So that what a story does depends less on how busy the machine is.
    if story.by_ids:
        common["ahead"] = f"{policy.ahead * WIDTH} ids"
        common["time_column"] = "at" if story.shape.time_column else None
        settings["name"] = "own_{table}_{start}" if policy.own_names else None
    else:
        columnar = story.world.citus and policy.columnar and policy.retain > 1 and not subpartition
        common["ahead"] = f"{policy.ahead} months"
        settings["name"] = "own_{table}_{start:%Y%m%d}" if policy.own_names else None
        settings["columnar_after"] = "1 month" if columnar else None
        settings["late_rows"] = policy.late_rows
        settings["interval"] = policy.interval
        if policy.move and policy.retain > 1 and not subpartition and story.world.host.server:
            settings |= {"move_after": "1 month", "move_to": reshaping.tablespace(story)}
    entries = {
        "events": [settings],
        "root": [settings | {"table": "root"}],
        "events, over root": [{"table": "root", "retain": _length(story, 1)}, settings],
        "root, under sibling": [settings | {"table": "root"}, {"table": "sibling", "retain": _length(story, 99)}],
    }
    story.world.policy(*entries[story.shape.policy_on], **common)
    story.note("policy", {key: value for key, value in (common | settings).items() if value is not None})


def _archive_retain(story, policy):
    """The further day covers any grace. Ids with no times count from the archive's writing, so theirs go at once."""
    if policy.archive_months == inf:
        return None
    return "1 ms" if story.by_ids and not story.shape.time_column else f"{policy.archive_months} months 1 day"


def _length(story, number):
    return f"{number * WIDTH} ids" if story.by_ids and not story.shape.time_column else f"{number} months"


def _run(story, arguments, disturbance, yes=False):
    """Runs the command, has the mirror follow what it recorded, and returns its outcome."""
    arguments = [*arguments, "--yes"] if yes else arguments
    mirror, is_run = story.mirror, arguments[0] == "run-now"
    shared = siblings.shared_traits(story) if arguments[0] in ("run-now", "rescue") else None
    mirror.sizes = story.sizes() if is_run and mirror.policy.max_size else None
    story.note(arguments[0], *arguments[1:], "" if disturbance == Calm() else f"with {disturbance}")
    mirror.command_began(yes)
    future = reshaping.future(story)
    with disturbance.around(story) as dsn:
        if story.subscriber and yes:
            story.subscriber.said_yes = True
        outcome = story.world.run(*arguments, code=None, dsn=dsn)
    was_cut = outcome.code == 3 and isinstance(disturbance, Kill)
    story.journal.append(f"    exit {outcome.code}: {' '.join((outcome.out or outcome.err).split())[-400:]}")
    story.totals[f"exit {outcome.code}"] += 1
    expect(outcome.code in (0, 1) or (outcome.code, arguments[0]) == (2, "hold") or was_cut, "exit", outcome.text)
    if mirror.sizes is not None:
        for span, size in story.sizes().items():
            mirror.sizes[span] = max(size, mirror.sizes.get(span, 0))
    records = checks.follow_history(story)
    reshaping.judge(story, future, records)
    if shared is not None:
        siblings.new_partitions_match(story, shared, records)
    if is_run and not mirror.policy.create and (story.by_ids or mirror.policy.late_rows == "report"):
        expect(all(record["action"] != "create" for record in records), "conventions", "it created a partition")
    return outcome


def run_now(story, yes, disturbance):
    outcome = _run(story, ["run-now"], disturbance, yes)
    story.afterwards.append(lambda: checks.the_audit_is_true(story))
    if outcome.code == 0:
        story.mirror.run_succeeded(yes)
        if disturbance == Calm() and not story.mirror.paused_at:
            story.afterwards.append(lambda: checks.after_a_complete_run(story))
            story.afterwards.append(lambda: reshaping.after_a_complete_run(story, outcome))


def rescue(story, yes, disturbance):
    _run(story, ["rescue", "events"], disturbance, yes)


def _reshape(story, arguments, disturbance, then):
    """`then` is "abort", "resume" or None. Refused or given up, a command leaves the catalog as it found it."""
    before, done = reshaping.catalog(story), f"recorded {arguments[0]}"
    times_done = story.totals[done]
    outcome = _run(story, arguments, disturbance, True)
    undone = disturbance == Calm()
    if then and outcome.code:
        checks.after_every_action(story)
        if then == "abort":
            undone = abort(story, arguments[0]) and not isinstance(disturbance, Ddl)
        else:
            for turn in (3, 4):
                application.churn(story, turn, across=True)
            story.note("resumed")
            return _reshape(story, arguments, Calm(), None)
    if undone and story.totals[done] == times_done:
        reshaping.is_as_before(story, before)
    return outcome if disturbance == Calm() else None


def abort(story, command):
    outcome = _run(story, [command, "events", "--abort"], Calm())
    too_late = command == "convert" and not story.is_plain()
    no_ledger = "the lifecycle schema must be created" in outcome.text  # Then there is nothing to abort either.
    expect(outcome.code == 0 or too_late or no_ledger or story.mirror.paused_at, "abort", outcome.text)
    return outcome.code == 0


def split(story, disturbance, then):
    if outcome := _reshape(story, ["split", "events"], disturbance, then):
        reshaping.after_a_split(story, outcome)


def convert(story, extend_keys, disturbance, no_default=False, then=None):
    options = ["--extend-keys"] * extend_keys + ["--no-default"] * no_default
    if _reshape(story, ["convert", "events", "--by", "at", *options], disturbance, then) and not story.is_plain():
        has_default = None in story.spans().values()
        expect(has_default != no_default, "conventions", f"with {options}, a default partition: {has_default}")


def restore(story, which, yes, disturbance):
    if removed := story.mirror.removed():
        _run(story, ["restore", "events", removed[which % len(removed)]], disturbance, yes)
        for hold in story.world.run("hold", "list", "--format", "json").json:
            ids = None if hold["id_to"] is None else (hold["id_from"], hold["id_to"])
            placed = Hold(time_of(hold["from"], BEGINNING), time_of(hold["to"], END), story.now(), ids)
            story.mirror.holds.setdefault(hold["id"], placed)


def add_hold(story, on_ancestor, offset=None, ids=None):
    """On a day of one month, on some ids, or else on all rows."""
    arguments = ["hold", "add", story.top if on_ancestor else "events", "--reason", "a case", "--format", "json"]
    lower, upper = BEGINNING, END
    if offset is not None:
        day = 1 if story.by_ids else 2  # Among ranges of ids, a hold on times keeps only what has rows then.
        lower, upper = month(offset).replace(day=day), month(offset).replace(day=day + 1)
        arguments += ["--from", f"{lower:%Y-%m-%d}", "--to", f"{upper:%Y-%m-%d}"]
    if ids:
        arguments += ["--from-id", ids[0], "--to-id", ids[1]]
    outcome = _run(story, arguments, Calm())
    if outcome.code == 0:
        story.mirror.holds[outcome.json[0]["id"]] = Hold(lower, upper, story.now(), ids)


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
