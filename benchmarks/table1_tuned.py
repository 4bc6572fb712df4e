"""Table 1 by our default networks, at the paper's sizes."""

from benchmarks.record import record
from benchmarks.table1 import TABLE, refit
from benchmarks.trial import TIMING


def main(short: bool) -> None:
    """Record one row per entry and seed."""
    record(
        "table1_tuned",
        refit([entry.tuned() for entry in TABLE], short),
        short=short,
        method="Each dictionary is Neural with the paper's number of observables and no other "
        f"option, on the same runs as the paper's recipe. Scores are on the test runs. {TIMING}",
    )
