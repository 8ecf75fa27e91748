"""From scores to one pipeline: sweeps of strength, constraints and the search."""
