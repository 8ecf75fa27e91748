"""Models on disk, a file for each format."""
