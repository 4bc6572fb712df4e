"""Applied work on top of the core: automatic choices, other models, estimation and files."""
