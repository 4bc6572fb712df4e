"""Execute every chapter and write the site to ``_build/html``."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from scripts import conventions, downloads, execute
from scripts.pages import ROOT, BookError, Page, contents
from scripts.site import write_site

CHAPTERS_AT_ONCE = 2
Job = TypeVar("Job")


def build(root: Path, *, strict: bool = False, html: bool = True) -> list[str]:
    """Build the book under ``root``, and return the claims that failed.

    With ``strict``, such a claim or a broken convention is an error, and no site is written.
    """
    pages = contents(root)
    if missing := [f"{page.name}.md" for page in pages if not page.path.is_file()]:
        raise BookError(f"_toc.yml lists pages that do not exist: {', '.join(missing)}.")
    execute.prepare_kernels()
    missing = execute.fetch_data(pages, required=strict)

    def run(page: Page) -> execute.Run:
        done = execute.run(page, missing=missing)
        if page.is_notebook:
            print(f"{done.summary}\n", end="", flush=True)
        return done

    runs, errors = run_all(run, pages)
    problems = [line for done in runs for line in conventions.problems(done)]
    failed = [claim for done in runs for claim in done.failed_claims]
    if errors or (strict and (problems or failed)):
        raise BookError("\n".join([*errors, *problems, *listed(failed)]))
    for line in problems:
        print(line, file=sys.stderr)
    if html:
        write_site(runs, root / "_build", strict=strict)
    return failed


def run_all(
    run: Callable[[Job], execute.Run], jobs: Sequence[Job]
) -> tuple[list[execute.Run], list[str]]:
    """The runs that reached their end, and what stopped the others."""
    pool = ThreadPoolExecutor(CHAPTERS_AT_ONCE)
    try:
        started = [pool.submit(run, job) for job in jobs]
        errors = [str(error) for job in started if (error := job.exception())]
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C starts no further chapter
    return [job.result() for job in started if not job.exception()], errors


def listed(failed: list[str]) -> list[str]:
    """The lines that report these failed claims."""
    if not failed:
        return []
    return [f"Claims that did not hold: {len(failed)}", *(f"- {claim}" for claim in failed)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.build", description=__doc__)
    parser.add_argument(
        "--strict", action="store_true", help="fail on failed claims, warnings and missing data"
    )
    parser.add_argument("--no-html", action="store_true", help="execute and check, and stop there")
    arguments = parser.parse_args()
    start = time.perf_counter()
    try:
        failed = build(ROOT, strict=arguments.strict, html=not arguments.no_html)
        if not arguments.no_html:
            downloads.publish(ROOT, ROOT / "_build" / "html")
            print("Open _build/html/book/index.html")
    except BookError as error:
        sys.exit(str(error))
    print(f"Built in {time.perf_counter() - start:.0f} s.", *listed(failed), sep="\n")


if __name__ == "__main__":
    main()
