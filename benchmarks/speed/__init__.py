"""Speed, as ratios to other methods measured in the same run."""
