"""The SQL of each step, as `plan` shows it. The runner builds it with the same functions."""

from scheduler.maintenance.creation import fence_statements
from scheduler.maintenance.sealing import PREFIX
from scheduler.maintenance.survey import Survey
from scheduler.planning.plan import Plan, Step
from scheduler.postgres import columnar, removing
from scheduler.postgres.creating import Creation
from scheduler.postgres.quoting import ident


def creation_of(survey: Survey, plan: Plan, step: Step) -> Creation:
    return Creation(plan, step, survey.blueprints[plan.oid])


def by_citus(survey: Survey, plan: Plan, step: Step) -> bool:
    return survey.citus_is_safe and creation_of(survey, plan, step).suits_citus


def transactions(survey: Survey, plan: Plan, step: Step) -> list[list[str]]:
    """A seal gets its full name only when it is placed."""
    table, partition = plan.state.table, step.partition
    if step.action == "create":
        if plan.oid not in survey.blueprints:
            return []
        creation = creation_of(survey, plan, step)
        script = creation.with_citus() if by_citus(survey, plan, step) else creation.with_attach()
        return [*filter(None, [fence_statements(creation)]), script.statements]
    seal = next((t.seal for t in plan.memory.tracked if t.oid == partition.oid and t.seal), PREFIX + "next")
    if step.action == "unseal":
        return [removing.unseal(table, partition, seal).statements]
    if step.action == "archive":
        return [removing.seal(table, partition, seal).statements, [f"COPY (TABLE {ident(partition.name)}) TO STDOUT"]]
    if step.action == "columnar":
        copy = columnar.compression(plan, step, survey.blueprints[plan.oid], seal, [])
        return [removing.seal(table, partition, seal).statements, copy.statements]
    return [removing.removal(plan, step).statements]
