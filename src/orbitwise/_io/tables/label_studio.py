"""Label Studio's full JSON export, which nests the answers inside each task."""

from typing import Any

from orbitwise._io.faults import Unsupported


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def flatten(task: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """A record for each annotation: the task's data, and a column for each question."""
    records = []
    for annotation in task["annotations"]:
        record = dict(task["data"])
        for answer in () if annotation.get("was_cancelled") else annotation.get("result", ()):
            kind = answer.get("type", "")
            if kind == "choices":
                record[answer.get("from_name", "choice")] = answer["value"]["choices"]
            elif "original_width" in answer or kind.endswith("labels"):
                raise Unsupported.of(f"{where} holds regions ({kind})")
        records.append(record)
    return records or [task["data"]]
