"""Networks that several questions use: building them, and their files."""
