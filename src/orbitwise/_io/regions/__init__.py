"""Files of boxes, outlines and masks that come with images."""
