"""Ultralytics' settings, read as its release 8.4 trains with them. It is never imported."""
