"""What a new partition has in common with the newest ones: the tables below it, and what each has of its own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import NamedTuple

from scheduler import text
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, Bound, BoundKind, Span
from scheduler.model.definitions import OWN_NAME, Extra, ExtraKind, Sibling
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, in_quotes
from scheduler.schemes import id_ranges, layout
from scheduler.schemes.naming import candidates, variant, with_suffix
from scheduler.schemes.periods import Grid, width_of

MOST_PARTS = 1000
_LONGEST_SUFFIX = 24
_CONSTANT = re.compile(r"(?<![\w.])(?!0\b)[0-9]")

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


def _label(level: Sibling, bound: str) -> str:
    return "" if level.same_key or bound.startswith(BoundKind.HASH) else bound


def _leaves(level: Sibling, path: Path = (), above: tuple[Extra, ...] = ()) -> Iterator[tuple[Path, tuple[Extra, ...]]]:
    if not level.key:
        yield path, above + level.extras
    for part in level.parts:
        yield from _leaves(part, (*path, _label(level, part.bound)), above + level.extras)


def _levels(level: Sibling) -> Iterator[Sibling]:
    yield level
    for part in level.parts:
        yield from _levels(part)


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

    def members(self, new: Partition, taken: set[Name]) -> list[Member]:
        """The new partition, then all below it. There is one too many where it would be over `MOST_PARTS`."""
        if split := self.policy.subpartition:
            bounds = (f"FOR VALUES WITH (MODULUS {split.count}, REMAINDER {n})" for n in range(split.count))
            extras = self._extras(("",))
            parts = [
                Member(variant(new.name, f"_h{n}"), new.name, bound, None, extras) for n, bound in enumerate(bounds)
            ]
            return [Member(new.name, key=f"HASH ({in_quotes(split.hash)})"), *parts]
        if not self._model:
            return [Member(new.name, extras=self._extras(()))]
        return list(islice(self._copy(self._model, Member(new.name), (), new.span, set(taken)), MOST_PARTS + 2))

    def remarks(self) -> Iterator[str]:
        """What is not carried on, and why."""
        names = text.some([sibling.name for sibling in self.siblings])
        unshared = dict.fromkeys(
            _described(extra)
            for path, leaves in self._by_path.items()
            for leaf in leaves
            for extra in leaf
            if extra.essence not in {shared.essence for shared in self._shared(path)} and not self._is_own_range(extra)
        )
        if unshared:
            yield f"only some of {names} have {text.some(list(unshared))}, so new partitions do not get that."
        doubtful = dict.fromkeys(
            _described(e) for path in self._by_path for e in self._shared(path) if self._is_unfit(e)
        )
        if doubtful:
            yield f"new partitions do not get {text.some(list(doubtful))}, which may fit only those that have it."
        if self.siblings and not self.policy.subpartition:
            if self._moves_with_time:
                yield f"{self.siblings[-1].name} has partitions by another time, so new ones are plain tables."
            elif len(set(map(_shape, self.siblings))) > 1:
                like = f"follow {self.siblings[-1].name}" if self._model else "are plain tables"
                yield f"{names} are not partitioned alike, and new ones {like}."

    @cached_property
    def _moves_with_time(self) -> bool:
        """Ranges of another time fit a new period only if they stay the same from one period to the next."""
        by_other_time = any(level.by_time and not level.same_key for level in _levels(self.siblings[-1]))
        return by_other_time and (len(self.siblings) < 2 or _shape(self.siblings[-2]) != _shape(self.siblings[-1]))

    @cached_property
    def _model(self) -> Sibling | None:
        """The partition whose layout is copied. One by hash is made only as `subpartition` says."""
        newest = self.siblings[-1] if self.siblings else None
        if not newest or not newest.key or not newest.parts or self._moves_with_time:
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

    def _extras(self, path: Path) -> tuple[Extra, ...]:
        if path not in self._known:
            self._known[path] = tuple(extra for extra in self._shared(path) if not self._is_unfit(extra))
        return self._known[path]

    def _is_own_range(self, extra: Extra) -> bool:
        """A check that may set an upper limit on the key, as one that was left from attaching the partition does."""
        words = set(re.findall(r"\w+", extra.definition))
        on_key = not words.isdisjoint(re.findall(r"\w+", self.observed.table.key or ""))
        limits = _CONSTANT.search(extra.definition) and re.search(r"<(?!>)| = ", extra.definition)
        return extra.kind is ExtraKind.CHECK and on_key and bool(limits)

    def _is_unfit(self, extra: Extra) -> bool:
        """One partition alone does not show whether a number in its check is its own."""
        if extra.kind is ExtraKind.CHECK and len(self.siblings) == 1 and _CONSTANT.search(extra.definition):
            return True
        own = {level.oid for sibling in self.siblings for level in _levels(sibling)}
        return self._is_own_range(extra) or bool(extra.target and extra.target.oid in own)

    def _copy(self, model: Sibling, member: Member, path: Path, span: Span, taken: set[Name]) -> Iterator[Member]:
        parts = self._parts(model, member.name, span)
        if not (first := next(parts, None)):
            yield member._replace(extras=self._extras(path))
            return
        yield member._replace(key=model.key)
        for part, wanted, bound, narrower in chain([first], parts):
            others = (variant(member.name, f"_s{number}") for number in count())
            name = next(name for name in chain([wanted], others) if name and name not in taken)
            taken.add(name)
            below = (*path, _label(model, part.bound))
            yield from self._copy(part, Member(name, member.name, bound), below, narrower, taken)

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
        key, zone = self.observed.key, self.policy.timezone
        lower, upper = layout.as_partition(key, 0, parent, Bound(model.bound)).span
        if not {lower, upper, *span}.isdisjoint({BEGINNING, END, LOWEST_ID, HIGHEST_ID}):
            yield with_suffix(parent.name, "_all"), ("MINVALUE", "MAXVALUE"), span
        elif key.holds_ids:
            for ids in id_ranges.IdGrid(upper - lower, span[0]).split(*span):
                yield with_suffix(parent.name, f"_p{ids[0]}".replace("-", "m")), id_ranges.values(ids), ids
        else:
            grid = Grid(width_of((lower, upper), zone), zone, key.holds_wall_time).following(lower, upper)
            for start, end in grid.split(*span):
                yield next(candidates(parent.name, grid, start)), (key.encode(start), key.encode(end)), (start, end)
