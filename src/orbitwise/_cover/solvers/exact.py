"""The minimum cover, as an integer programme solved by HiGHS."""

import math
import time

import numpy as np
from scipy import sparse

from orbitwise._cover.radius_graph import RadiusGraph
from orbitwise._cover.solvers.greedy import greedy_columns, improve_by_swaps
from orbitwise._cover.solvers.reduction import reduce
from orbitwise._cover.solvers.solution import Solution, dual_bound, packing

_PART_COLUMNS = 300


def exact_cover(graph: RadiusGraph, time_limit: float) -> Solution:
    """The smallest cover; or, once the seconds run out, the best found and a proven bound."""
    deadline = time.monotonic() + time_limit
    problem = reduce(graph.adjacency())
    taken, bound = [problem.forced[:0]], len(problem.forced)
    parts = problem.independent_parts(_PART_COLUMNS)
    for number, (reach, own) in enumerate(parts):
        seconds = (deadline - time.monotonic()) / min(2, len(parts) - number)
        columns, least = _solve_part(reach, seconds)
        taken.append(own[columns])
        bound += least
    return Solution.of(problem.centres(np.concatenate(taken)), bound, "time-limit")


def _solve_part(reach: sparse.csr_matrix, seconds: float) -> tuple[np.ndarray, int]:
    """Cheap bounds from both sides often meet; and they stand if the solver gets nowhere."""
    deadline = time.monotonic() + seconds
    columns, bound = greedy_columns(reach), len(packing(reach))
    if bound < len(columns):
        columns = improve_by_swaps(reach, columns)
        bound = dual_bound(reach, len(columns))
    if bound < len(columns) and (seconds := deadline - time.monotonic()) > 0:
        columns, solver_bound = _improve(reach, columns, seconds)
        bound = max(bound, solver_bound)
    return columns, bound


def _improve(reach: sparse.csr_matrix, start: np.ndarray, seconds: float) -> tuple[np.ndarray, int]:
    import highspy

    rows, columns = reach.shape
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = rows, columns
    model.col_cost_ = model.col_upper_ = np.ones(columns)
    model.col_lower_ = np.zeros(columns)
    model.row_lower_, model.row_upper_ = np.ones(rows), np.full(rows, highspy.kHighsInf)
    model.integrality_ = [highspy.HighsVarType.kInteger] * columns
    model.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
    model.a_matrix_.start_, model.a_matrix_.index_ = reach.indptr, reach.indices
    model.a_matrix_.value_ = np.ones(reach.nnz)

    solver = highspy.Highs()
    # The default relative gap would call a large cover optimal while it is one centre off.
    for option, value in (("output_flag", False), ("time_limit", seconds), ("mip_rel_gap", 0.0)):
        solver.setOptionValue(option, value)
    solver.passModel(model)
    warm = highspy.HighsSolution()
    warm.col_value = np.bincount(start, minlength=columns).astype(np.float64)
    solver.setSolution(warm)
    solver.run()

    taken = np.asarray(solver.getSolution().col_value) > 0.5
    better = len(taken) == columns and taken.sum() < len(start) and (reach @ taken).all()
    dual = solver.getInfo().mip_dual_bound
    bound = math.ceil(dual - 1e-5) if math.isfinite(dual) else 0
    return np.flatnonzero(taken) if better else start, bound
