"""The process that the `lifecycle` command starts."""

import gc


def start() -> None:
    # Imports and plans make many objects and next to no cycles. Looking for those, during the run and
    # again at exit, would take a fifth of an idle run.
    gc.set_threshold(1_000_000, 5, 5)
    from scheduler.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
