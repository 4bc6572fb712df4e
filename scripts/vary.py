"""Run chapters with other seeds, or fewer runs. The site stays as it is.

By default each has the next seed and a fifth of its runs, and must only run to its end.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scripts import execute
from scripts.build import listed, run_all
from scripts.chapter import write_outputs
from scripts.claims import CHECK
from scripts.pages import ROOT, BookError, Page, contents, defaults, page_at


def variants(page: Page, seeds: Sequence[int], fewer: bool) -> list[dict[str, Any]]:
    """The overrides for each run of the page. One without a seed is not run."""
    written = defaults(page.read())
    if "seed" not in written:
        return []
    less = {}
    if "runs" in written:
        less["runs"] = written["runs"] // 5
    if "share" in written:  # of one long record
        less["share"] = written["share"] / 5
    if not seeds:
        return [{"seed": written["seed"] + 1, **less}]
    return [{"seed": seed, **(less if fewer else {}), CHECK: True} for seed in seeds]


def vary(pages: list[Page], *, seeds: Sequence[int] = (), fewer: bool = False) -> Path:
    """Return the folder that holds what each chapter printed. With seeds, check the claims."""
    folder = pages[0].root / "_build" / "varied"
    execute.prepare_kernels()
    execute.fetch_data(pages, required=True)

    def run(job: tuple[Page, dict[str, Any]]) -> execute.Run:
        page, overrides = job
        name = f"{page.path.stem}-seed-{overrides['seed']}"
        try:
            done = execute.run(page, overrides)
        except BookError as error:
            raise BookError(f"With seed={overrides['seed']}, {error}") from None
        shown = write_outputs(done, folder / name)
        (folder / f"{name}.txt").write_text(shown, encoding="utf-8")
        lines = [f"{done.summary}, with {overrides}", *done.failed_claims]
        print("".join(f"{line}\n" for line in lines), end="", flush=True)
        return done

    jobs = [(page, overrides) for page in pages for overrides in variants(page, seeds, fewer)]
    runs, errors = run_all(run, jobs)
    failed = [claim for done in runs for claim in done.failed_claims]
    if errors or failed:
        raise BookError("\n".join([*errors, *listed(failed)]))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.vary", description=__doc__)
    parser.add_argument("pages", nargs="*", help="by default, all")
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=(), help="check the claims with each of these"
    )
    parser.add_argument("--fewer", action="store_true", help="and with a fifth of the runs")
    arguments = parser.parse_args()
    try:
        pages = [page_at(path) for path in arguments.pages] or contents(ROOT)
        folder = vary(pages, seeds=arguments.seeds, fewer=arguments.fewer)
    except BookError as error:
        sys.exit(str(error))
    print(f"Read each chapter's sentences and tables in {folder.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
