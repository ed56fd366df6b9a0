"""The commands other than experiments."""
