"""Networks: building, training, storing and measuring them."""
