"""``python -m ocbook`` is the ``ocbook`` command."""

from ocbook.applied.report.command import main

if __name__ == "__main__":
    main()
