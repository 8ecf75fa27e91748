"""What the folders and side files of an image dataset say about its splits and labels."""
