"""The error of SU2's forces against cells: on a given mesh, refined uniformly, and adapted by planish or MMG.

    python benchmarks/su2_forces.py cylinder build/cylinder
    python benchmarks/su2_forces.py naca0012 build/naca --meshes FOLDER --ways planish mmg

The way "tip" refines an aerofoil's mesh once uniformly, and then round its trailing edge.
It needs SU2_CFD on the PATH. A round that the folder has solved already is not solved again.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

import planish
from planish.io import FormatWarning

sys.path.append(str(Path(__file__).parents[1] / "examples" / "su2"))

from rounds import Forces, adapt, solve
from su2_cases import CASES

CANDIDATES = 8  # facets among which the nearest is looked for
TIP_SIZES, TIP_REACH = (3e-5, 5e-6, 1e-6, 3e-7, 1e-7), 0.05  # in chords


def wall_curve(mesh, wall):
    """The points of a closed wall in their order, from the rearmost round to it again."""
    facets = mesh.facets[np.isin(mesh.facets, mesh.vertices_of(wall)).all(axis=1)]
    pairs = np.r_[facets, facets[:, ::-1]]
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    beside = dict(zip(pairs[::2, 0].tolist(), pairs[:, 1].reshape(-1, 2).tolist(), strict=True))
    start = max(beside, key=lambda vertex: mesh.points[vertex, 0])
    path = [start, beside[start][0]]
    while path[-1] != start:
        path.append(sum(beside[path[-1]]) - path[-2])
    return mesh.points[path]


def onto_spline(points, curve):
    """Points near the polygon move by as much as a spline through it bulges there, layers and all."""
    edges = np.diff(curve, axis=0)
    lengths = np.hypot(*edges.T)
    arcs = np.r_[0, lengths.cumsum()]
    near = KDTree(curve[:-1] + edges / 2).query(points, CANDIDATES)[1]
    ways = points[:, None] - curve[near]
    shares = np.clip((ways * edges[near]).sum(axis=2) / lengths[near] ** 2, 0, 1)
    gaps = np.linalg.norm(ways - shares[..., None] * edges[near], axis=2)
    best = np.arange(len(points)), gaps.argmin(axis=1)
    facet, share = near[best], shares[best]
    bulges = CubicSpline(arcs, curve)(arcs[facet] + share * lengths[facet])
    bulges -= curve[facet] + share[:, None] * edges[facet]
    return points + bulges * np.maximum(1 - gaps[best] / lengths[facet], 0)[:, None]


def quartered(mesh, wall):
    """Each triangle cut into four, with no help from planish."""
    count, cells, facets = len(mesh.points), mesh.cells, mesh.facets

    def key(a, b):
        return np.minimum(a, b).astype(np.int64) * count + np.maximum(a, b)

    keys, inverse = np.unique(key(cells, np.roll(cells, -1, axis=1)), return_inverse=True)
    middles, edges = count + inverse.reshape(-1, 3), np.c_[np.divmod(keys, count)]
    halves = count + np.searchsorted(keys, key(*facets.T))
    corners = [np.c_[cells[:, k], middles[:, k], middles[:, k - 1]] for k in range(3)]
    return planish.Mesh(
        np.r_[mesh.points, onto_spline(mesh.points[edges].mean(axis=1), wall_curve(mesh, wall))],
        np.vstack([*corners, middles]),
        facets=np.r_[np.c_[facets[:, 0], halves], np.c_[halves, facets[:, 1]]],
        facet_tags=np.tile(mesh.facet_tags, 2),
        groups=mesh.groups,
        point_data={name: np.r_[u, u[edges].mean(axis=1)] for name, u in mesh.point_data.items()},
    )


def with_fine_tip(mesh, wall):
    """An inviscid lift has an error in proportion to √h, for cells of size h at the trailing edge."""
    tip = wall_curve(mesh, wall)[0]
    for size in TIP_SIZES:
        sizes = size + 0.25 * np.linalg.norm(mesh.points - tip, axis=1)
        away = np.linalg.norm(mesh.points[mesh.cells].mean(axis=1) - tip, axis=1) > TIP_REACH
        mesh = planish.adapt(
            mesh, planish.metric.intersect(mesh, planish.metric.implied(mesh), sizes), frozen=away
        )
    return mesh


def by_mmg(mesh, tensors):
    """Without a gradation of its own, and within 1e-3 of the boundary."""
    import mmgpy

    work = mmgpy.MmgMesh2D()
    work.set_mesh_size(vertices=len(mesh.points), triangles=len(mesh.cells), edges=len(mesh.facets))
    work.set_vertices(mesh.points)
    work.set_triangles(mesh.cells.astype(np.int32))
    work.set_edges(mesh.facets.astype(np.int32), mesh.facet_tags.astype(np.int64))
    work["tensor"] = np.ascontiguousarray(tensors[:, *np.triu_indices(2)])
    work.remesh(verbose=-1, hgrad=-1, hausd=1e-3)
    facets, tags = work.get_edges_with_refs()
    made = planish.Mesh(
        work.get_vertices(), work.get_triangles(), facets=facets, facet_tags=tags, groups=mesh.groups
    )
    return planish.transfer(mesh, made, same_walls=True)


def remesh(way, case, folder, onward, cells):
    if way == "planish":
        adapt(folder, onward, cells)
        return
    mesh = planish.read(folder / "mesh.su2", solution=folder / "restart.csv").to_simplices()
    if way == "uniform":
        made = quartered(mesh, case.wall)
    elif way == "tip":
        made = with_fine_tip(quartered(mesh, case.wall), case.wall)
    else:
        mach = planish.read(folder / "mesh.su2", solution=folder / "flow.vtu").point_data["Mach"]
        made = by_mmg(mesh, planish.metric.from_field(mesh, mach, cells=cells))
    onward.mkdir(parents=True)
    planish.write(
        onward / "mesh.su2", dataclasses.replace(made, source=mesh.source), solution=onward / "solution.csv"
    )


def report(title, case, folder):
    if not (kept := folder / "forces.json").exists():
        kept.write_text(json.dumps(solve(folder, case.settings)))
    forces = Forces(*json.loads(kept.read_text()))
    error = f"{case.error(forces):.2%}" + ("" if forces.converged else ", not converged")
    print(f"| {title} | {forces.cells:,} | {forces.lift:.4f} | {forces.drag:.5f} | {error} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=[name for name, case in CASES.items() if case.reference])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--meshes", type=Path, default=Path(), help="the folder of the real meshes")
    parser.add_argument(
        "--ways", nargs="+", choices=[*(ways := ["uniform", "planish", "mmg"]), "tip"], default=ways
    )
    parser.add_argument("--refinements", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore", FormatWarning)
    case, given = CASES[options.case], options.folder / "given"
    given.mkdir(parents=True, exist_ok=True)
    planish.write(given / "mesh.su2", case.mesh(options.meshes))
    print("| Mesh | Cells | Lift | Drag | Error |\n|---|---|---|---|---|")
    report("given", case, given)
    for way in options.ways:
        folder = given
        counts = {"uniform": [None] * options.refinements, "tip": [None]}.get(way, case.counts)
        for turn, cells in enumerate(counts, 1):
            if not (onward := options.folder / f"{way}{turn}").exists():
                remesh(way, case, folder, onward, cells)
            try:
                report(f"{way} {turn}", case, folder := onward)
            except subprocess.CalledProcessError:
                print(f"| {way} {turn} | | | | SU2 failed; see {onward / 'su2.log'} |")
                break


if __name__ == "__main__":
    main()
