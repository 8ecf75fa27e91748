"""One module for each question that orbitwise answers."""
