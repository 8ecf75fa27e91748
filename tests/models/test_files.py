import io
import json
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise._core.form import Form
from orbitwise._models.architectures import build_model


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.register_buffer("unsaved", torch.tensor([2.0]), persistent=False)

    def forward(self, x):
        with torch.no_grad():
            x = nn.functional.interpolate(x * self.unsaved, scale_factor=1.5, mode="bilinear")
        left, right = self.norm(self.conv(x)).chunk(2, 1)
        tokens = self.attend(torch.where(left > 0, left, right).flatten(2).mT)
        best, _ = tokens.max(1)
        return {"logits": best.reshape(x.shape[0], -1).clamp(max=float("inf"))[:, [2, 0]]}


def exported(model, path, batch=2, free=False):
    shapes = ({0: torch.export.Dim("batch")},) if free else None
    example = (torch.rand(batch, 3, 8, 8),)
    torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), path)
    return path


def rewritten(path, ending, change):
    with zipfile.ZipFile(path) as source:
        entries = {name: source.read(name) for name in source.namelist()}
    changed = path.with_name("changed.pt2")
    with zipfile.ZipFile(changed, "w") as target:
        for name, content in entries.items():
            target.writestr(name, change(content) if name.endswith(ending) else content)
    return changed


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 3))
    return exported(model, tmp_path_factory.mktemp("models") / "plain.pt2", free=True)


@pytest.mark.parametrize("free", [False, True])
def test_an_export_gives_the_models_outputs_for_any_batch(tmp_path, free):
    model = Awkward().eval()
    loaded = ow.load_model(exported(model, tmp_path / "m.pt2", batch=3, free=free))
    for count in (1, 3, 7):
        x = torch.rand(count, 3, 8, 8)
        torch.testing.assert_close(loaded(x), model(x)["logits"])


def test_an_export_lowered_to_core_operators(tmp_path):
    model, x = (
        build_model("resnet18:4", Form((3, 8, 8)), 3, "classification").eval(),
        torch.rand(2, 3, 8, 8),
    )
    torch.export.save(torch.export.export(model, (x,)).run_decompositions(), tmp_path / "m.pt2")
    torch.testing.assert_close(ow.load_model(tmp_path / "m.pt2")(x), model(x))


@pytest.mark.filterwarnings("ignore")
def test_onnx_with_a_fixed_batch(tmp_path):
    model, x = (
        build_model("cnn:4", Form((3, 8, 8)), 3, "classification").eval(),
        torch.rand(5, 3, 8, 8),
    )
    torch.onnx.export(model, (x[:2],), tmp_path / "m.onnx", dynamo=False)
    torch.testing.assert_close(ow.load_model(tmp_path / "m.onnx")(x), model(x))


def test_an_export_made_in_training_mode_is_refused(tmp_path):
    with pytest.raises(ow.Error, match=r"model.eval\(\)"):
        ow.load_model(exported(Awkward(), tmp_path / "m.pt2"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_refused_with_the_line_that_exports(plain, tmp_path):
    trap, buffer = Trap(tmp_path / "sprung"), io.BytesIO()
    torch.save(trap, buffer)
    torch.save(trap, tmp_path / "zip.pt")
    torch.save(trap, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    for make in (
        lambda: tmp_path / "zip.pt",
        lambda: tmp_path / "old.pt",
        lambda: rewritten(plain, "sample_inputs/model.pt", lambda _: buffer.getvalue()),
        lambda: rewritten(plain, "weights_config.json", lambda c: c.replace(b"false", b"true")),
    ):
        with pytest.raises(ow.Error, match=r"torch\.export\.save\(torch\.export\.export\("):
            ow.load_model(make())
    assert not trap.path.exists()


def test_no_text_in_an_export_is_run(plain, tmp_path):
    code = f"open({str(tmp_path / 'sprung')!r}, 'w')"

    def plant(content):
        program = json.loads(content)
        program["guards_code"] = [code]
        for value in program["graph_module"]["graph"]["tensor_values"].values():
            for size in value["sizes"]:
                size.get("as_expr", {})["expr_str"] = code
        return json.dumps(program)

    assert ow.load_model(rewritten(plain, "model.json", plant))(torch.rand(3, 3, 8, 8)).shape == (
        3,
        3,
    )
    assert not (tmp_path / "sprung").exists()
    for target in (b"torch.os.getcwd", b"torch.ops.aten.from_file.default"):
        swap = lambda c, t=target: c.replace(b"torch.ops.aten.linear.default", t)  # noqa: E731
        with pytest.raises(ow.Error, match="does not run"):
            ow.load_model(rewritten(plain, "model.json", swap))


@pytest.mark.parametrize("name", ["a.pt2", "a.onnx", "a.safetensors"])
def test_a_damaged_model_is_named(plain, tmp_path, name):
    (tmp_path / name).write_bytes(plain.read_bytes()[:300])
    with pytest.raises(ow.Error, match=name):
        ow.load_model(tmp_path / name)


def test_a_stored_model_of_format_1_gives_its_stored_outputs():
    stored = Path(__file__).parents[1] / "stored" / "models-1"
    for folder in sorted(stored.iterdir()):
        case = json.loads((folder / "outputs.json").read_text())
        x = torch.linspace(0, 1, torch.Size(case["shape"]).numel()).reshape(case["shape"]) ** 3
        outputs = torch.tensor(case["outputs"])
        torch.testing.assert_close(ow.load_model(folder)(x), outputs, atol=1e-4, rtol=1e-4)
    assert len(list(stored.iterdir())) == 5
