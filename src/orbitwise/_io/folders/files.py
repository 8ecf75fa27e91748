"""A listing of chosen image files."""

from collections.abc import Sequence

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.randomness import hash_keys
from orbitwise._io.images.decoding import read_images
from orbitwise._io.listing import DecodedItems, Decoding, Listing
from orbitwise._io.trees import Tree, base_name


def list_files(tree: Tree, files: Sequence[str], skipped: Sequence[Skipped]) -> Listing:
    def read(rows: Rows, decoding: Decoding) -> DecodedItems:
        chosen = [files[row] for row in rows]
        return read_images(tree.name, chosen, lambda: tree.fetch(chosen), decoding)

    return Listing(
        name=tree.name,
        count=len(files),
        read=read,
        keys=lambda: hash_keys(file.encode(errors="surrogatepass") for file in files),
        columns={"folder": lambda: own_folders(files)},
        files=tuple(files),
        skipped=tuple(skipped),
    )


def own_folders(files: Sequence[str]) -> list[str]:
    """By name alone, so that a patient's folder is one group in every class and split."""
    return [base_name(file.rpartition("/")[0]) for file in files]
