"""Smallest sets of centres that reach every item of a graph. Nothing here knows torch."""
