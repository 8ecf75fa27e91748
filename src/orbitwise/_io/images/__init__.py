"""From image files to pixels, under one rule for size, colour and depth."""
