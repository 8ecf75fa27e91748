"""Reading a ``torch.export`` archive without unpickling or evaluating any of it."""

import io
import json
import pickle
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._models.files.export_graph import DTYPES, Graph, Json, UnsupportedError
from orbitwise._models.files.loaded import FileModel, LoadedModel, item_shape

EXPORT_LINE = 'torch.export.save(torch.export.export(model.eval(), (example_batch,)), "model.pt2")'

_PROGRAM = re.compile(r"([^/]*/)?models/model\.json")
_DAMAGE = (AttributeError, LookupError, TypeError, ValueError, RuntimeError, EOFError)


def pickle_refusal(path: Path) -> Error:
    return Error(
        f"{path} is not a plain torch.export or ONNX file. Unpickling it could run any code, so "
        f"it is refused. Export the model with: {EXPORT_LINE}"
    )


def read_export(path: Path, device: torch.device) -> LoadedModel:
    try:
        with zipfile.ZipFile(path) as archive:
            found = next(filter(None, map(_PROGRAM.fullmatch, archive.namelist())), None)
            if found is None:
                raise pickle_refusal(path)
            return _read(zipfile.Path(archive, found[1] or ""), device)
    except Error:
        raise
    except pickle.UnpicklingError:
        raise pickle_refusal(path) from None
    except UnsupportedError as error:
        raise Error(
            f"{path} uses {error}, which orbitwise does not run from a file. Export it to ONNX, "
            "or pass the model itself to orbitwise.audit."
        ) from None
    except (*_DAMAGE, OSError, zipfile.BadZipFile, zlib.error):
        raise Error(
            f"{path} is damaged, or from a torch before 2.9. Export it again with: {EXPORT_LINE}"
        ) from None


def _read(root: zipfile.Path, device: torch.device) -> LoadedModel:
    if (root / "data/aotinductor").exists():
        raise UnsupportedError("compiled code")
    tensors = _read_tensors(root, "weights", device) | _read_tensors(root, "constants", device)
    # The example inputs are not needed, but a file that hides objects there is not to be trusted.
    examples = root / "data/sample_inputs/model.pt"
    if examples.exists() and (content := examples.read_bytes()):
        torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    program = json.loads((root / "models/model.json").read_bytes())
    signature, body = (program["graph_module"][key] for key in ("signature", "graph"))
    graph = Graph(body, device)
    inputs = [_input(spec, tensors) for spec in signature["input_specs"]]
    given = [i for i, spec in enumerate(signature["input_specs"]) if "user_input" in spec]
    if len(given) != 1:
        raise UnsupportedError(f"{len(given)} inputs")
    answers = [i for i, spec in enumerate(signature["output_specs"]) if "user_output" in spec]
    meta = body["tensor_values"][graph.inputs[given[0]]]
    sizes = [size.get("as_int") for size in meta["sizes"]]
    dtype = DTYPES[meta["dtype"]]
    if not dtype.is_floating_point:
        raise UnsupportedError(f"an input of {dtype}")

    def run(x: Tensor) -> dict[int, Tensor]:
        found = graph(*inputs[: given[0]], x.to(device, dtype), *inputs[given[0] + 1 :])
        return {i: found[i] for i in answers if isinstance(found[i], Tensor)}

    least, most = _batch_range(meta["sizes"][0], program["range_constraints"])
    if any(map(_is_training, body["nodes"])):
        raise UnsupportedError("training mode (call model.eval() before exporting)")
    return LoadedModel(FileModel(run, answers[0], least, most), item_shape(sizes))


def _read_tensors(root: zipfile.Path, part: str, device: torch.device) -> dict[str, Tensor]:
    folder = root / "data" / part
    config = json.loads((folder / f"model_{part}_config.json").read_bytes())["config"]
    tensors = {}
    for name, entry in config.items():
        if entry["use_pickle"]:
            raise pickle.UnpicklingError(name)
        meta, content = entry["tensor_meta"], (folder / entry["path_name"]).read_bytes()
        dtype = DTYPES[meta["dtype"]]
        flat = torch.frombuffer(bytearray(content or bytes(16)), dtype=dtype)
        sizes, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
        tensors[name] = flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"]).to(device)
    return tensors


def _input(spec: Json, tensors: dict[str, Tensor]) -> Any:
    ((kind, content),) = spec.items()
    if kind in ("parameter", "buffer", "tensor_constant"):
        return tensors[content[f"{kind}_name"]]
    if kind == "constant_input":
        return next(iter(content["value"].values()))
    if kind != "user_input":
        raise UnsupportedError(f"an input of kind {kind}")
    return None


def _batch_range(size: Json, ranges: Json) -> tuple[int, int | None]:
    if "as_int" in size:
        return size["as_int"], size["as_int"]
    symbol = re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", size["as_expr"]["expr_str"])
    if symbol is None:  # some function of a symbol: only the example's size is known to fit
        return (size["as_expr"]["hint"]["as_int"],) * 2
    limits = ranges.get(symbol[1], {})
    return max(2, limits.get("min_val") or 0), limits.get("max_val")  # traces assume 2 or more


def _is_training(node: Json) -> bool:
    """Batch statistics or dropout would make an item's prediction depend on chance."""
    arguments = {entry["name"]: entry["arg"] for entry in node["inputs"]}
    on = {"as_bool": True}
    drops = arguments.get("train") == on and arguments.get("p", {}).get("as_float", 0) > 0
    return drops or (
        arguments.get("training") == on and "as_tensor" in arguments.get("running_mean", {})
    )
