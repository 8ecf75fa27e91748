"""The papers' experiments, beside their published results."""
