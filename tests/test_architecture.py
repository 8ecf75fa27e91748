import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import orbitwise as ow

SOURCE = Path(ow.__file__).parent

LAYERS = [
    {"_cli"},
    {"_report"},
    {"_compare", "_certify"},
    {"_evidence", "_check"},
    {"_rank", "_train"},
    {"_audit"},
    {"_cover", "_export", "_field"},
    {"_models", "bounds"},
    {"transforms", "_io"},
    {"_samples"},
    {"_core"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
WITH_A_DOOR = {
    "_audit",
    "_certify",
    "_check",
    "_compare",
    "_cover",
    "_evidence",
    "_export",
    "_field",
    "_io",
    "_rank",
    "_train",
}


def module_name(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in SOURCE.rglob("*.py")}


def imports(path):
    """The modules that a file imports, within functions and for type checking too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


GRAPH = {name: set(imports(path)) & set(FILES) for name, path in FILES.items()}


def package(module):
    return [*module.split("."), ""][1]


def crossings():
    for name, used in GRAPH.items():
        if package(name) in DEPTH:
            yield from ((name, other) for other in used if package(other) != package(name))


def modules_loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return run.stdout.split()


def test_no_imports_form_a_circle():
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) == set(FILES)


def test_imports_point_down():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(DEPTH)
    depth = {**DEPTH, "": 0.5}  # the public names, which only the command line may use
    assert not [(a, b) for a, b in crossings() if depth[package(b)] <= depth[package(a)]]


def test_a_question_is_reached_through_its_front_door():
    inner = [(a, b) for a, b in crossings() if package(b) in WITH_A_DOOR and b.count(".") > 1]
    assert not inner


def test_no_folder_is_crowded():
    folders = {path.parent for path in FILES.values()}
    assert not [folder for folder in folders if len(list(folder.glob("*.py"))) > 18]


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in FILES.values())
    names = Counter(n.name for tree in trees for n in ast.walk(tree) if isinstance(n, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]


def test_one_file_touches_the_integer_product():
    files = [p.name for p in FILES.values() if "_int_mm" in p.read_text(encoding="utf-8")]
    assert files == ["integer_product.py"]


def test_one_file_touches_dask():
    assert [p.name for p in FILES.values() if "distributed" in imports(p)] == ["executor.py"]


def test_help_does_not_load_torch():
    loaded = modules_loaded_by("from orbitwise._cli import main; main(['rank', '--help'])")
    assert "orbitwise._cli.rank" in loaded
    assert "torch" not in loaded


def test_heavy_and_optional_libraries_wait_until_they_are_needed():
    loaded = modules_loaded_by("from orbitwise import *")
    assert "orbitwise._cover.solvers.exact" in loaded
    assert not {"highspy", "matplotlib", "pandas", "timm", "transformers"} & set(loaded)


def test_cover_solvers_need_no_torch():
    solvers = (SOURCE / "_cover" / "solvers").glob("*.py")
    assert not [path.name for path in solvers if "torch" in imports(path)]
