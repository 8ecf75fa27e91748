"""From a table in any usual format to its header, labels and values."""
