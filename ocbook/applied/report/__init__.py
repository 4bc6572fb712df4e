"""From a table to a model and a page that says how good it is: the ``ocbook report`` command."""

from ocbook.applied.report.assessment import Assessment, assess

__all__ = ["Assessment", "assess"]
