"""The tasks, their metrics and the report."""
