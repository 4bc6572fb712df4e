"""``python -m ocbook`` is the ``ocbook`` command."""

from ocbook.report.command import main

if __name__ == "__main__":
    main()
