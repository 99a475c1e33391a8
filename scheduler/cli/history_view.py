"""Prints the history."""

from itertools import chain

from scheduler.cli import output, tables
from scheduler.reports.records import FIELDS, History
from scheduler.text import amount


def show(history: History, form: str) -> None:
    records = iter(history)
    if form == "csv":
        output.csv_rows(FIELDS, history.stored())
    elif form == "json":
        output.json_array(records, only_json_types=True)
    elif first := next(records, None):
        rows = (
            (
                record["at"][:19].replace("T", " "),
                *(record[name] for name in ("table", "action", "partition", "outcome")),
                amount(record["bytes"], record["rows"], record["rows_estimated"]),
                f"{record['role']}@{record['host']}",
                record["reason"],
            )
            for record in chain([first], records)
        )
        headings = ("When (UTC)", "Table", "Action", "Partition", "Outcome", "Amount", "By", "Reason")
        tables.show(headings, rows, lift=["Table", "By", "Reason"])
    else:
        output.show("No records.")
