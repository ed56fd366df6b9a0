"""Gaussian mixtures, and the EM loop that every model shares."""
