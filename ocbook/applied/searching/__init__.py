"""Choosing between fits, with the finished ones kept on disk."""
