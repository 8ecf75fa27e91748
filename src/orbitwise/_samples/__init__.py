"""Which items are used: samples, splits, copies, and the account of them."""
