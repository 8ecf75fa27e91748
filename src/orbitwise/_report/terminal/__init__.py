"""A layout for each result, in the file named as its class."""
