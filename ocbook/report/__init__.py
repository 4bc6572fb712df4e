"""From a table to a model and a page that says how good it is: the ``ocbook report`` command."""

from ocbook.report.assessment import Assessment, assess

__all__ = ["Assessment", "assess"]
