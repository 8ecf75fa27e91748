"""Tags, numbers, masks and boxes: how each is listed, and brought to its image's size."""
