"""Execute every chapter and write the site to ``_build/html``."""

from __future__ import annotations

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import conventions, execute
from scripts.pages import ROOT, BookError, Page, contents
from scripts.site import write_site

CHAPTERS_AT_ONCE = 2
# Started first, so that no long chapter is left running alone at the end.
LONGEST = ("clock", "mems", "finite-closure", "direct-and-sequential", "plates", "first-fit")


def build(root: Path, *, strict: bool = False) -> Path:
    """Build the book under ``root``, and return its first page."""
    pages = contents(root)
    if missing := [f"{page.name}.md" for page in pages if not page.path.is_file()]:
        raise BookError(f"_toc.yml lists pages that do not exist: {', '.join(missing)}.")
    execute.prepare_kernels()
    plates = execute.fetch_plates(pages, required=strict)

    def run(page: Page) -> execute.Run:
        done = execute.run(page, plates=plates)
        if page.is_notebook:
            print(f"{done.summary}\n", end="", flush=True)
        return done

    rank = {name: place for place, name in enumerate(LONGEST)}
    queue = sorted(pages, key=lambda page: rank.get(page.path.stem, len(rank)))
    pool = ThreadPoolExecutor(CHAPTERS_AT_ONCE)
    try:
        jobs = {page: pool.submit(run, page) for page in queue}
        failures = [error for page in pages if (error := jobs[page].exception())]
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        raise BookError("\n\n".join(map(str, failures)))
    runs = [jobs[page].result() for page in pages]
    if problems := "\n".join(line for done in runs for line in conventions.problems(done)):
        if strict:
            raise BookError(problems)
        print(problems, file=sys.stderr)
    return write_site(runs, root / "_build", strict=strict)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.build", description=__doc__)
    parser.add_argument("--strict", action="store_true", help="fail on warnings and missing data")
    start = time.perf_counter()
    try:
        first = build(ROOT, strict=parser.parse_args().strict)
    except BookError as error:
        sys.exit(str(error))
    print(f"Built in {time.perf_counter() - start:.0f} s. Open {first.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
