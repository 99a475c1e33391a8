"""What a new partition has in common with the newest ones: the tables below it, and what each has of its own."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import NamedTuple

from scheduler import text
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, Bound, BoundKind, Span
from scheduler.model.definitions import OWN_NAME, Extra, ExtraKind, Sibling
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Observation
from scheduler.model.tree import Identity, Partition
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, in_quotes, quoted
from scheduler.schemes import id_ranges, layout
from scheduler.schemes.naming import candidates, variant, with_suffix
from scheduler.schemes.periods import Grid, width_of
from scheduler.schemes.portability import Portability

MOST_PARTS = 1000
_LONGEST_SUFFIX = 24

Path = tuple[str, ...]
"""The bounds that lead to a table below a period. Those that say nothing of its rows, such as a hash, are empty."""


class Member(NamedTuple):
    """One table of a new partition."""

    name: Name
    parent: Name | None = None
    bound: str | tuple[str, str] = ""
    """As the catalog words it, or the two ends of a range."""
    key: str | None = None
    """How it is partitioned in turn."""
    extras: tuple[Extra, ...] = ()
    identity: Identity = Identity.DEFAULT
    identity_columns: tuple[str, ...] = ()

    def identified_like(self, model: Sibling) -> "Member":
        return self._replace(identity=model.identity, identity_columns=model.identity_columns)


def _label(level: Sibling, bound: str) -> str:
    return "" if level.same_key or bound.startswith(BoundKind.HASH) else bound


def _leaves(level: Sibling, path: Path = (), above: tuple[Extra, ...] = ()) -> Iterator[tuple[Path, tuple[Extra, ...]]]:
    if not level.key:
        yield path, above + level.extras
    for part in level.parts:
        yield from _leaves(part, (*path, _label(level, part.bound)), above + level.extras)


def _levels(level: Sibling, path: Path = ()) -> Iterator[tuple[Path, Sibling]]:
    yield path, level
    for part in level.parts:
        yield from _levels(part, (*path, _label(level, part.bound)))


def _own_bounds(level: Sibling) -> set[str]:
    """Those that a copy of the level would have as they are."""
    return {_label(level, part.bound) for part in level.parts} - {"", BoundKind.DEFAULT}


def _shape(level: Sibling) -> object:
    return level.key, frozenset((_label(level, part.bound), _shape(part)) for part in level.parts)


def _described(extra: Extra) -> str:
    named = extra.kind is ExtraKind.TRIGGER
    return f"the {extra.kind} {extra.name.replace(OWN_NAME, '...') if named else extra.definition}"


@dataclass(frozen=True)
class Likeness:
    policy: Policy
    observed: Observation
    siblings: Sequence[Sibling]
    """The newest is last."""

    def members(
        self, new: Partition, taken: set[Name], without: Collection[ExtraKind] = (), has_rows: bool = False
    ) -> list[Member]:
        """The new partition, then all below it. There is one too many where it would be over `MOST_PARTS`."""
        if self._model:
            # A partitioned table cannot have a foreign key that is NOT VALID.
            copy = _Copy(self, new, set(taken), (ExtraKind.FOREIGN_KEY,) if has_rows else ())
            found = list(islice(copy.of(self._model, Member(new.name), (), new.span, set()), MOST_PARTS + 2))
        else:
            found = self._uncopied(new.name)
        return [one._replace(extras=tuple(e for e in one.extras if e.kind not in without)) for one in found]

    def _uncopied(self, name: Name) -> list[Member]:
        split = self.policy.subpartition
        leaf = Member(name, extras=self.extras(("",) if split else ()))
        if model := next((one for newest in self.siblings[-1:] for _, one in _levels(newest) if not one.key), None):
            leaf = leaf.identified_like(model)
        if not split:
            return [leaf]
        bounds = (f"FOR VALUES WITH (MODULUS {split.count}, REMAINDER {n})" for n in range(split.count))
        parts = (leaf._replace(name=variant(name, f"_h{n}"), parent=name, bound=b) for n, b in enumerate(bounds))
        return [Member(name, key=f"HASH ({in_quotes(split.hash)})"), *parts]

    def findings(self) -> Iterator[Finding]:
        """What is not carried on, and why."""
        if not self.siblings or self._is_locked:
            return
        shared = {e.essence: e for path in self._by_path for e in self._shared(path)}.values()
        if forbidden := [_described(extra) for extra in shared if extra.forbidden]:
            role = quoted(self.observed.table.maintainer)
            message = (
                f"new partitions do not get {text.some(forbidden)}, because {role} lacks USAGE on a schema, EXECUTE "
                "on a function or REFERENCES on a table. Grant that, and add the same to the partitions that lack it."
            )
            yield Finding(FindingKind.SIBLINGS, message)
        yield from (Finding(FindingKind.SIBLINGS, remark, attention=False) for remark in self._remarks(shared))

    def _remarks(self, shared: Collection[Extra]) -> Iterator[str]:
        names, newest = text.some([sibling.name for sibling in self.siblings]), self.siblings[-1]
        unshared: dict[str, None] = {}
        for path, leaves in self._by_path.items():
            essences = {extra.essence for extra in self._shared(path)}
            lone = (e for e in chain(*leaves) if e.essence not in essences and not self._portability.is_own_range(e))
            unshared |= dict.fromkeys(map(_described, lone))
        if unshared:
            yield f"only some of {names} have {text.some(list(unshared))}, so new partitions do not get that."
        if doubtful := [_described(extra) for extra in shared if self._is_unfit(extra)]:
            yield f"new partitions do not get {text.some(doubtful)}, which may fit only those that have it."
        if split := self.policy.subpartition:
            keys = (extra for extra in self.extras(("",)) if extra.is_unique)
            if loose := [_described(e) for e in keys if split.hash not in self._portability.columns_in(e.definition)]:
                yield f"{text.some(loose)} holds only within each hash partition, since it lacks {quoted(split.hash)}."
        elif self._moving:
            yield f"{newest.name} has bounds by {self._moving.key} that may move, so new ones are plain tables."
        elif len(set(map(_shape, self.siblings))) > 1:
            like = f"follow {newest.name}" if self._model else "are plain tables"
            yield f"{names} are not partitioned alike, and new ones {like}."

    @property
    def _is_locked(self) -> bool:
        return bool(self.observed.blueprint and self.observed.blueprint.locked)

    @cached_property
    def _portability(self) -> Portability:
        return Portability(self.observed, alone=len(self.siblings) == 1)

    @cached_property
    def _moving(self) -> Sibling | None:
        """A level of the newest partition whose bounds may move on from one period to the next."""
        before = {
            (path, level.key): _own_bounds(level) for older in self.siblings[-2:-1] for path, level in _levels(older)
        }
        for path, level in _levels(self.siblings[-1]):
            if self._portability.moves(level, _own_bounds(level), before.get((path, level.key))):
                return level
        return None

    @cached_property
    def _model(self) -> Sibling | None:
        """The partition whose layout is copied. One by hash is made only as `subpartition` says."""
        newest = self.siblings[-1] if self.siblings and not (self._is_locked or self.policy.subpartition) else None
        if not newest or not newest.key or not newest.parts or self._moving:
            return None
        return None if newest.key.startswith("HASH") and not any(part.key for part in newest.parts) else newest

    @cached_property
    def _by_path(self) -> dict[Path, list[tuple[Extra, ...]]]:
        found: dict[Path, list[tuple[Extra, ...]]] = {}
        for path, extras in chain.from_iterable(map(_leaves, self.siblings)):
            found.setdefault(path, []).append(extras)
        return found

    def _shared(self, path: Path) -> list[Extra]:
        leaves = self._by_path.get(path) or [leaf for some in self._by_path.values() for leaf in some]
        everywhere = set.intersection(*({extra.essence for extra in leaf} for leaf in leaves)) if leaves else set()
        return (
            list({extra.essence: extra for extra in leaves[-1] if extra.essence in everywhere}.values())
            if leaves
            else []
        )

    @cached_property
    def _known(self) -> dict[Path, tuple[Extra, ...]]:
        return {}

    def extras(self, path: Path) -> tuple[Extra, ...]:
        """All that a leaf at this place is to have, of its own or from a level above it."""
        if path not in self._known:
            self._known[path] = tuple(e for e in self._shared(path) if not (e.forbidden or self._is_unfit(e)))
        return self._known[path]

    def _is_unfit(self, extra: Extra) -> bool:
        """A key that holds within each tenant's table would turn rows away from a table that has all tenants."""
        if extra.is_unique and not self._model:
            columns_in = self._portability.columns_in
            keys = (level.key or "" for _, level in _levels(self.siblings[-1]) if _own_bounds(level))
            return any(not columns_in(key) <= columns_in(extra.definition) for key in keys)
        return self._portability.is_doubtful(extra)


@dataclass(frozen=True)
class _Copy:
    """One new partition, laid out like a model."""

    likeness: Likeness
    new: Partition
    taken: set[Name]
    on_leaves: Collection[ExtraKind]
    """What goes on each leaf, even where the model has it further up."""

    def of(
        self, model: Sibling, member: Member, path: Path, span: Span, above: set[tuple[str, str]]
    ) -> Iterator[Member]:
        parts, extras = self._parts(model, member.name, span), self.likeness.extras
        if not (first := next(parts, None)):
            yield member._replace(extras=tuple(e for e in extras(path) if e.essence not in above)).identified_like(
                model
            )
            return
        places = {below for below, _ in _leaves(model, path)}
        own = {
            extra.essence: extra
            for extra in model.extras
            if extra.essence not in above
            and extra.kind not in self.on_leaves
            and places
            and all(any(extra.essence == one.essence for one in extras(place)) for place in places)
        }
        yield member._replace(key=model.key, extras=tuple(own.values()))
        for part, wanted, bound, narrower in chain([first], parts):
            others = (variant(member.name, f"_s{number}") for number in count())
            name = next(name for name in chain([wanted], others) if name and name not in self.taken)
            self.taken.add(name)
            below = (*path, _label(model, part.bound))
            yield from self.of(part, Member(name, member.name, bound), below, narrower, above | own.keys())

    def _parts(
        self, model: Sibling, parent: Name, span: Span
    ) -> Iterator[tuple[Sibling, Name | None, str | tuple[str, str], Span]]:
        """Each with the part that it is modelled on, the name that it should have, its bound, and its keys."""
        ranges = [part for part in model.parts if model.same_key and part.bound != BoundKind.DEFAULT]
        for name, values, narrower in self._finer(ranges[0], parent, span) if ranges else ():
            yield ranges[0], parent._replace(name=name), values, narrower
        for part in (part for part in model.parts if part not in ranges):
            suffix = part.name.removeprefix(model.name)
            fits = suffix != part.name and len(suffix.encode()) <= _LONGEST_SUFFIX
            yield part, variant(parent, suffix) if fits else None, part.bound, span

    def _finer(self, model: Sibling, parent: Name, span: Span) -> Iterator[tuple[str, tuple[str, str], Span]]:
        """Ranges of the table's own key, as wide as `model`, that cover the span."""
        key, zone = self.likeness.observed.key, self.likeness.policy.timezone
        lower, upper = layout.as_partition(key, 0, parent, Bound(model.bound)).span
        if not {lower, upper, *span}.isdisjoint({BEGINNING, END, LOWEST_ID, HIGHEST_ID}):
            yield with_suffix(parent.name, "_all"), ("MINVALUE", "MAXVALUE"), span
        elif key.holds_ids:
            for ids in id_ranges.IdGrid(upper - lower, span[0]).split(*span):
                yield with_suffix(parent.name, f"_p{ids[0]}".replace("-", "m")), id_ranges.values(ids), ids
        else:
            grid = Grid(width_of((lower, upper), zone), zone, key.holds_wall_time).following(lower, upper)
            ends = dict(zip(self.new.span, self.new.bound.values, strict=True))  # These may be finer than a time.
            for start, end in grid.split(*span):
                values = ends.get(start) or key.encode(start), ends.get(end) or key.encode(end)
                yield next(candidates(parent.name, grid, start)), values, (start, end)
