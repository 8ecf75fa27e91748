"""Pipelines from a photo to a normalised tensor, out of each library's own classes."""
