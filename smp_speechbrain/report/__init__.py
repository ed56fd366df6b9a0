"""Results as tables of text and as an HTML page."""
