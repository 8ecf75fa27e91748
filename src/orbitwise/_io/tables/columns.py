"""Telling a table's columns by their names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from shlex import quote

from orbitwise._core.errors import Error

OWN_FOLDER, TOP_FOLDER, FILE_PREFIX, NO_COLUMN = "folder", "top-folder", "file-prefix", "none"
"""What ``--label-column`` takes besides a column: three parts of a path, and no labels at all."""
NOT_COLUMNS = (OWN_FOLDER, TOP_FOLDER, FILE_PREFIX, NO_COLUMN)

# The first tier that a table has a name from decides.
_LABEL_TIERS = (
    ("label", "labels"),
    ("class", "classname", "labelname", "finelabel", "category", "target", "y", "classe", "klasse"),
    ("classid", "labelid", "categoryid", "diagnosis", "dx", "species", "breed"),
    ("choice",),
)
LABEL_NAMES = frozenset(name for tier in _LABEL_TIERS for name in tier)
FILE_NAMES = frozenset(
    {"file", "filename", "filepath", "path", "image", "imageid", "imagename", "imagepath"}
    | {"img", "fname", "id", "name"}
)
SPLIT_NAMES = frozenset({"split", "set", "subset", "partition", "usage"})
BOOKKEEPING_NAMES = SPLIT_NAMES | {"", "id", "index", "idx", "unnamed0", "row", "sampleid", "fold"}
GROUP_NAMES = frozenset({"group", "groups", "patient", "patientid", "subject", "subjectid"})
EXPORT_NAMES = frozenset(
    {"annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}
)
"""What labelling tools add to each row."""
COUNTER_NAMES = frozenset({"", "index", "idx", "unnamed0", "row"}) | EXPORT_NAMES
_REGIONS = r"(seg\w*)?(masks?|maps?)|b?box(es)?|objects|annotations?|segmentations?|[xy]m(in|ax)"
_MOST_SHOWN = 4
SUMMARY_NAMES = frozenset({"total", "totals", "sum", "mean", "average", "grandtotal"})


def plain(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def names_regions(name: str) -> bool:
    """Whether a column or an array of this name holds masks or boxes."""
    return re.fullmatch(f"{_REGIONS}|encodedpixels", plain(name)) is not None


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """By name, or else by number from 1."""
    for spelling in (str, plain):
        spelled = [spelling(name) for name in names]
        if spelling(wanted) and spelling(wanted) in spelled:
            return spelled.index(spelling(wanted))
    is_number = re.fullmatch("[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(names)
    return int(wanted) - 1 if is_number else None


def named_label_column(
    names: Sequence[str], among: Collection[int], wanted: str | None, where: str
) -> int | None:
    """The column that was asked for, or the one that is named as labels are."""
    if wanted is not None:
        if (found := find_column(names, wanted)) is None and wanted != NO_COLUMN:
            raise no_such_column(where, wanted, names, "--label-column")
        return found
    for tier in _LABEL_TIERS:
        matches = [i for i in among if plain(names[i]) in tier]
        if len(matches) > 1:
            raise unclear_labels(where, [names[i] for i in matches])
        if matches:
            return matches[0]
    return None


def unclear_labels(where: str, names: Sequence[str], contents: Sequence[str] = ()) -> Error:
    """``contents`` say what the columns hold."""
    shown = f" {'; '.join(contents[:_MOST_SHOWN])}." if contents else ""
    choices = " or ".join(f"--label-column {quote(name)}" for name in names[:2])
    way_out = (
        f"Choose with {choices}" if contents else "Give its name or number with --label-column"
    )
    return Error(
        f"{where}: cannot tell which column holds the labels ({_listed(names)}).{shown} {way_out}."
    )


def no_such_column(where: str, wanted: str, names: Sequence[str], flag: str) -> Error:
    return Error(f"{where} has no column {wanted!r} ({_listed(names)}). Change {flag}.")


def _listed(names: Sequence[str]) -> str:
    shown = [name[:40] for name in names if name]
    more = ", …" if len(shown) > 12 else ""
    return f"there {'are' if shown[1:] else 'is'}: {', '.join(shown[:12]) or 'none named'}{more}"
