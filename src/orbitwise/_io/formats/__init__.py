"""The formats that data comes in. A new one is a file here, and an entry in ``READERS``."""

from orbitwise._io.formats import (
    annotated,
    array_files,
    arrays,
    arrow,
    cifar,
    idx,
    image_folders,
    signals,
    torch_datasets,
)

# The first to know a source reads it, so a special layout stands before a general one.
READERS = (
    array_files.READER,
    idx.READER,
    cifar.READER,
    arrow.READER,
    annotated.READER,
    signals.READER,
    image_folders.READER,
    arrays.READER,
    torch_datasets.READER,
)
