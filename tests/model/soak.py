"""`make soak`: stories from fresh seeds, until the time is up."""

import argparse
import os
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle

import pytest

from tests import servers
from tests.model.machine import play


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--server", choices=["plain", *servers.ALL], default="plain", help="plain takes each in turn")
    parser.add_argument("--seed", type=int, help="play only this story, and print it")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    os.environ["COLUMNS"] = "0"

    with ExitStack() as stack:
        hosts = _start(stack, servers.PLAIN if options.server == "plain" else [options.server])
        turns = [(name, options.seed) for name in hosts] if options.seed is not None else _fresh(hosts, options.minutes)
        totals, failures = Counter(), []
        try:
            for name, seed in turns:
                print(f"seed {seed} on {name}: ", end="", flush=True)
                result = play(hosts[name], seed)
                totals += result.totals + Counter(stories=1)
                if result.error:
                    failures.append((", ".join(getattr(result.error, "checks", ["error"])), name, seed))
                    print(f"FAILED\n{result.report(name)}\n", flush=True)
                else:
                    print("ok", *(result.journal if options.seed is not None else ()), sep="\n", flush=True)
        except KeyboardInterrupt:
            print("interrupted")

    print("\nTotals", *(f"{count:>9}  {what}" for what, count in sorted(totals.items())), sep="\n")
    print(f"\n{len(failures)} of {totals['stories']} stories failed.")
    for checks, name, seed in sorted(failures):
        print(f"{checks}: make soak SERVER={name} SEED={seed}")
    if not failures:
        print("To replay one: make soak SERVER=NAME SEED=NUMBER")
    return 1 if failures or not totals["stories"] else 0


def _start(stack, flavours):
    hosts = {}
    for name in flavours:
        try:
            hosts[name] = stack.enter_context(servers.start(name))
        except (pytest.skip.Exception, pytest.fail.Exception) as reason:
            print(f"Not on {name}: {reason}.", file=sys.stderr)
    return hosts


def _fresh(hosts, minutes):
    deadline = time.monotonic() + minutes * 60
    for name in cycle(hosts):
        if time.monotonic() >= deadline:
            return
        yield name, random.SystemRandom().randrange(10**6)


if __name__ == "__main__":
    sys.exit(main())
