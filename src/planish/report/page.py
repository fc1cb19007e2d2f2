"""The report: one HTML page that needs no other file, and runs no script."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from planish import __version__
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.io import ids
from planish.report import camera, drawings, graphics
from planish.report.features import Features, features_of
from planish.report.quality import BadCell, Quality, cell_kind
from planish.report.text import FAULTS, MATERIALS_SHOWN, TITLES, material, number, position, visible

WORST_LISTED = 10
WORST_MARKED = 5
WORST_DRAWN, SHARE_DRAWN = 50, 0.05  # the most cells that are drawn alone, and their share of all
WIDER = 1.6  # a drawing of a crowd beside its picture, so that it has the whole of a wing
MOST_BYTES = 4_800_000  # of all pictures; the coloured ones cannot reach that by themselves
LONGEST_TEXT = 500  # letters of a name or a note
NOTES_SHOWN = 30
MOST_COMPARED = 2_000_000  # cells; beyond that, all the measures of two meshes would be most of the time

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933 }
body { max-width: 1400px; margin: 2em auto; padding: 0 1.5em }
h1 { font-size: 1.5em; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin: 1.8em 0 .2em; padding-top: .8em; border-top: 1px solid #e4e7eb }
h3 { font-size: 1em; margin: .6em 0 .3em }
p { color: #52606d; margin: .2em 0; overflow-wrap: anywhere }
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22em, 100%), 1fr)); gap: .5em 2em }
.figures b { font-size: 1.7em; font-weight: 600; display: block; color: #1f2933 }
.figures span { display: inline-block; margin-right: 2em; color: #52606d }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-top: .3em }
th, td { padding: .15em 0 .15em 1.6em; text-align: right }
th { color: #52606d; font-weight: 500; border-bottom: 1px solid #e4e7eb }
th:first-child, td:first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere }
svg { display: block; max-width: 100%; height: auto }
.picture circle { fill: none; stroke: #111; stroke-width: 2.5 }
.picture text { font-size: 22px; font-weight: 600; stroke: #fff; stroke-width: 4; paint-order: stroke }
.picture path, .picture polygon { stroke-linejoin: round }
.picture polygon { stroke: #1f2933; stroke-width: .4 }
.picture .rim { fill: none; stroke: #1f2933; stroke-width: 4.5 }
.picture .cell { fill: none; stroke-width: 3 }
.chart { max-width: min(620px, 100%) }
.chart text { font-size: 12px; fill: #52606d; text-anchor: middle }
.chart .end { text-anchor: end }
.chart path { stroke: #e4e7eb }
.legend { width: 450px; margin: .6em 0 }
"""


def _text(value: Any) -> str:
    text = visible(value)
    return html.escape(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Iterable[Any], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line(heads, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"


def _heading(title: str, remark: str = "") -> str:
    return f"<h2>{title}</h2>" + (f"<p>{remark}</p>" if remark else "")


def _row(labels: Iterable[str], parts: Iterable[str]) -> str:
    columns = (f"<h3>{label}</h3>" * bool(label) + part for label, part in zip(labels, parts, strict=True))
    return f'<div class="row">{"".join(f"<div>{column}</div>" for column in columns)}</div>'


def _headline(measured: Quality) -> str:
    cells = {cell_kind(measured.mesh): number(measured.input.cell_count)}
    figures = cells | {"worst": f"{measured.min:.3g}", "mean": f"{measured.mean:.3g}"}
    if "scaled_jacobian" in measured.measures:
        figures["least scaled Jacobian"] = f"{measured.range_of('scaled_jacobian').min:.3g}"
    if measured.inverted:
        figures["flat or inverted"] = number(measured.inverted)
    for name, count in measured.soundness._asdict().items():
        if measured.input.is_surface or (count and name != "open_edges"):
            figures[FAULTS[name]] = number(count)
    if measured.unit is not None:
        figures["unit edges"] = f"{measured.unit:.1%}"
    spans = "".join(f"<span><b>{value}</b>{name}</span>" for name, value in figures.items())
    return f'<div class="figures">{spans}</div>'


def _worst(measured: Quality, whole: camera.Camera, cells: Sequence[BadCell]) -> str:
    view = camera.close_up(measured, whole, cells[0].cell)
    named = zip(ids.cell_numbers(measured.mesh, [c.cell for c in cells]), cells, strict=True)
    rows = ((rank, name, number(c.quality), position(c.position)) for rank, (name, c) in enumerate(named, 1))
    table = _table(("rank", ids.cell_word(measured.mesh), "mean ratio", "centre"), rows)
    return graphics.picture(measured, view, [cells[0].position]) + table


def _features(
    meshes: Mapping[str, Quality], found: Sequence[Features], views: Sequence[camera.Camera]
) -> list[str]:
    plane = camera.is_plane(next(iter(meshes.values())))
    remark = "The boundary and the interfaces are blue" if plane else "Ridges are blue"
    remark += ", and corners orange." + " Those behind the surface are pale." * (not plane)
    wholes = []
    for mesh, own in zip(meshes.values(), found, strict=True):
        counts = {"edges on ridges": len(own.ridges)} if not plane else {}
        figures = ", ".join(f"{name}: {n:,}" for name, n in (counts | {"corners": len(own.corners)}).items())
        wholes.append(f"<p>{figures}</p>" + drawings.ridges_and_corners(own, views[0], mesh))
    near = (
        _row(meshes, (drawings.ridges_and_corners(own, view, None) for own in found)) for view in views[1:]
    )
    return [_heading("Corners" if plane else "Ridges and corners", remark), _row(meshes, wholes), *near]


def _alone(
    meshes: Mapping[str, Quality], found: Sequence[Features], views: Sequence[camera.Camera]
) -> list[str]:
    columns = []
    for mesh, own in zip(meshes.values(), found, strict=True):
        cells = mesh.worst(min(WORST_DRAWN, math.ceil(SHARE_DRAWN * mesh.input.cell_count)))
        pictures = (drawings.cells_in_outline(mesh, own, view, cells, WORST_MARKED) for view in views)
        span = f"{cells[0].quality:.3g} to {cells[-1].quality:.3g}"
        columns.append(f"<p>The worst {len(cells)}, with mean ratios from {span}.</p>{''.join(pictures)}")
    return [_heading("The worst cells alone", "Inside the outline of the part."), _row(meshes, columns)]


def _drawings(meshes: Mapping[str, Quality], views: Sequence[camera.Camera], options: Options) -> list[str]:
    """A mesh that no verb would take still gets the rest of its page."""
    try:
        found = [features_of(mesh, options) for mesh in meshes.values()]
    except PlanishError as error:
        return [_heading("Ridges and corners", f"None could be found: {_text(error)}")]
    in_space = not camera.is_plane(next(iter(meshes.values())))
    return [*(_alone(meshes, found, views) if in_space else ()), *_features(meshes, found, views)]


def _pictures(meshes: Mapping[str, Quality], options: Options) -> list[str]:
    last = list(meshes.values())[-1]
    whole = camera.overview(last)
    remark = f"Coloured by mean ratio{' in the metric' * last.has_metric}. Rings mark the worst cells"
    remark += "." if camera.is_plane(last) else ", also where they are out of sight."
    if whole.cut is not None:
        axis = int(abs(whole.cut.normal).argmax())
        place = whole.cut.offset * whole.cut.normal[axis]
        remark += f" The volume is cut at {camera.AXES[axis]} = {place:.4g}."
    pairs = [(mesh, mesh.worst(WORST_LISTED)) for mesh in meshes.values()]
    wholes = [graphics.picture(mesh, whole, [c.position for c in bad[:WORST_MARKED]]) for mesh, bad in pairs]
    parts = [_heading("The mesh", remark), graphics.legend(), _row(meshes, wholes)]
    if (crowded := camera.crowd(last, whole)) is not None:
        centre = position(crowded.centre[: last.mesh.points.shape[1]])
        parts.append(_heading("Where the vertices crowd", f"Round {centre}."))
        parts.append(_row(meshes, (graphics.picture(mesh, crowded) for mesh in meshes.values())))
    close = [_worst(mesh, whole, bad) for mesh, bad in pairs]
    parts += [
        _heading("The worst cells", "Cells are numbered from 0, and elements as in the deck."),
        _row(meshes, close),
    ]
    near = [crowded._replace(pixel=WIDER * crowded.pixel)] if crowded else []
    lines = _drawings(meshes, [camera.overview(last, cut=False), *near], options)
    if sum(map(len, parts + lines)) > MOST_BYTES:
        lines = [_heading("Ridges and corners", "They are too many to draw.")]
    return parts + lines


def _lengths(meshes: Mapping[str, Quality]) -> str:
    measured = list(meshes.values())
    units = {True: "In the metric; unit edges are blue.", False: "In the mesh's units."}
    remarks = [units[mesh.has_metric] for mesh in measured]
    alike = [measured] if len(set(remarks)) == 1 else [[mesh] for mesh in measured]
    charts = [chart for group in alike for chart in graphics.length_charts(group)]
    parts = (f"<p>{remark}</p>{chart}" for remark, chart in zip(remarks, charts, strict=True))
    return _heading("Edges by length") + _row(meshes, parts)


def _measures(meshes: Mapping[str, Quality]) -> str:
    if len(meshes) > 1 and max(mesh.input.cell_count for mesh in meshes.values()) > MOST_COMPARED:
        return _heading("All measures", "For a mesh of this size, <code>planish quality</code> lists them.")
    rows = ([(TITLES[name], *map(number, m.range_of(name))) for name in m.titles] for m in meshes.values())
    tables = (_table(("", "min", "mean", "max"), ranges) for ranges in rows)
    remark = "Angles are in degrees. The finite-volume measures are OpenFOAM's."
    return _heading("All measures", remark) + _row(meshes, tables)


def _materials(meshes: Mapping[str, Quality]) -> str:
    first, *later = meshes.values()
    rows = []
    for tag, size in list(first.material_sizes.items())[:MATERIALS_SHOWN]:
        rows.append([material(tag, first.material_name(tag)), f"{size:.10g}"])
        for mesh in later:
            sizes = mesh.material_sizes
            after = sum(sizes.values()) if tag is None else sizes.get(tag, 0.0)
            rows[-1] += [f"{after:.10g}", f"{after / size - 1:+.1e}" if size else ""]
    heads = ["material", *meshes, "relative change"] if later else ["material", "size"]
    more = len(first.material_sizes) - len(rows)
    return _table(heads, rows) + f"<p>And {more:,} more.</p>" * (more > 0)


def page(
    title: str,
    meshes: Mapping[str, Quality],
    seconds: Mapping[str, float],
    notes: Sequence[str] = (),
    options: Options | None = None,
) -> bytes:
    """`meshes` holds one mesh, or the two before and after a verb, each under its column's heading.

    `options` are the verb's, and decide which ridges and corners are found.
    """
    measured = list(meshes.values())
    sizes = _heading("Size per material") + _materials(meshes)
    timing = _table(("phase", "seconds"), ((phase, f"{spent:.3f}") for phase, spent in seconds.items()))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(title)}</title><style>{STYLE}</style><h1>{_text(title)}</h1>",
        *(f"<p>{_text(note)}</p>" for note in notes[:NOTES_SHOWN]),
        _row(meshes, map(_headline, measured)),
        *_pictures(meshes, options or Options()),
        _heading("Cells by mean ratio"),
        _row(meshes, graphics.quality_charts(measured)),
        _lengths(meshes),
        _measures(meshes),
        _row(("", ""), (sizes, _heading("Time per phase") + timing)),
        f"<p><br>planish {__version__}</p></html>",
    ]
    return "\n".join(parts).encode()
