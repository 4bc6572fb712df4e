"""Builds the book: ``pages`` reads it, ``execute`` runs it and ``stage`` readies it for Sphinx."""
