import ast
import subprocess
import sys
from pathlib import Path

import orbitwise as ow

SOURCE = Path(ow.__file__).parent

LAYERS = [
    {"_cli"},
    {"_report"},
    {"_workflows"},
    {"_orbits", "_cover", "_probe", "_learn", "_curvature", "_export", "bounds"},
    {"transforms", "_io"},
    {"_core"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules_loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return run.stdout.split()


def test_imports_point_down():
    upward = set()
    for path in SOURCE.glob("*/**/*.py"):
        own = path.relative_to(SOURCE).parts[0]
        for name in imports(path):
            top, package, *_ = [*name.split("."), ""]
            if top != "orbitwise" or package == own:
                continue
            # Anything taken from the package's front door counts as a workflow.
            if DEPTH.get(package, DEPTH["_workflows"]) <= DEPTH[own]:
                upward.add((path.relative_to(SOURCE).as_posix(), package))
    assert upward == {("_core/result.py", "_report")}


def test_one_file_touches_the_integer_product():
    files = [p.name for p in SOURCE.rglob("*.py") if "_int_mm" in p.read_text(encoding="utf-8")]
    assert files == ["integer_product.py"]


def test_one_file_touches_dask():
    files = [p.name for p in SOURCE.rglob("*.py") if "distributed" in map(str, imports(p))]
    assert files == ["executor.py"]


def test_help_does_not_load_torch():
    loaded = modules_loaded_by("from orbitwise._cli import main; main(['rank', '--help'])")
    assert "orbitwise._cli.rank" in loaded
    assert "torch" not in loaded


def test_cover_solvers_load_neither_torch_nor_highs():
    loaded = modules_loaded_by("import orbitwise._cover.exact, orbitwise._cover.kmedoids")
    assert not {"torch", "highspy"} & set(loaded)


def test_the_public_names_are_pinned():
    assert set(ow.__all__) == {
        *("Dataset", "Error", "Transformation", "load", "transforms"),
        *("average", "bounds", "invariance_loss", "load_model"),
        *("Audit", "audit"),
        *("Certificate", "certify"),
        *("Comparison", "compare"),
        *("Evidence", "evidence"),
        *("Export", "export"),
        *("Selection", "select"),
        *("Training", "train"),
        *("Covering", "cover"),
        *("Distances", "distances"),
        *("Inspection", "inspect"),
        *("Ranking", "rank"),
    }
    assert all(getattr(ow, name) for name in ow.__all__)
    assert ow.transforms.__all__ == [
        "matrix_group",
        "parse",
        "permutation_group",
        "product",
        "wrap",
    ]
