"""Table 1 as published, and by the paper's recipe."""

from benchmarks.record import record
from benchmarks.table1 import EPOCHS, TABLE, refit
from benchmarks.trial import TIMING


def main(short: bool) -> None:
    """Record one row per entry and seed."""
    published = {(entry.system, entry.model): entry.published for entry in TABLE}
    rows = refit([entry.by_paper() for entry in TABLE], short)
    record(
        "table1_paper",
        [row | {"published": published[row["system"], row["model"]]} for row in rows],
        short=short,
        method=f"Each network trains for {EPOCHS:,} full-batch Adagrad epochs. Each seed draws its "
        f"own 300 runs, split and starting weights. Scores are on the test runs. {TIMING}",
    )
