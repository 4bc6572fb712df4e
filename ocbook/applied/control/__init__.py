"""Operating points, step and frequency responses, and export to python-control."""
