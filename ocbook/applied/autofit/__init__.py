"""The fitting functions, and every automatic choice that they make."""
