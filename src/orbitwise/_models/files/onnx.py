"""Running an ONNX file."""

import re
from pathlib import Path

import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._models.files.loaded import FileModel, Loaded, item_shape
from orbitwise._models.files.onnx_metadata import with_metadata

_DTYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
}
_SCORES = re.compile("logit|prob|score|softmax|sigmoid|pred", re.I)
_NOT_SCORES = re.compile("aux|embed|feat|hidden|pool", re.I)


def read_onnx(path: Path) -> Loaded:
    try:
        import onnxruntime
    except ImportError:
        raise Error(f"{path} needs onnxruntime. Install orbitwise with its onnx extra.") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch runs between
    try:
        session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        cause = str(error).strip().splitlines()[0].rpartition(":")[2].strip(" .")
        raise Error(f"{path} cannot be read as ONNX: {cause}. Export it again.") from None
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _DTYPES or len(inputs[0].shape) < 2:
        found = ", ".join(f"{entry.type} {entry.shape}" for entry in inputs)
        raise Error(f"{path} takes {found}. Export a model that takes one batch of floats.")
    (entry,) = inputs
    outputs = [output.name for output in session.get_outputs() if output.type in _DTYPES]
    if not outputs:
        raise Error(f"{path} has no float output. Export a model that returns logits.")
    answer = min(
        outputs, key=lambda name: (bool(_NOT_SCORES.search(name)), not _SCORES.search(name))
    )

    def run(x: Tensor) -> Tensor:
        batch = x.to(_DTYPES[entry.type]).contiguous().numpy(force=True)
        return torch.from_numpy(session.run([answer], {entry.name: batch})[0])

    (fixed,) = item_shape([None, entry.shape[0]])
    loaded = Loaded(FileModel(run, fixed or 1, fixed), item_shape(entry.shape))
    return with_metadata(loaded, session.get_modelmeta().custom_metadata_map)
