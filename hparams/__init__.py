"""HyperPyYAML files: a folder for each task, a file for each system."""
