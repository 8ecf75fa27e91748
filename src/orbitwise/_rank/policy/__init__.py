"""From scores to one pipeline: the judge of single steps, and the search that combines them."""
