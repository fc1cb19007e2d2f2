import numpy as np
import pytest
from deck_samples import Grid, lines
from format_samples import from_text

from planish import PlanishError
from planish.metric import stress_error

MATERIALS = "".join(
    f"*MATERIAL, NAME={name}\n*ELASTIC\n{modulus}, 0.3\n*SOLID SECTION, ELSET={name}, MATERIAL={name}\n"
    for name, modulus in (("soft", "1.E3"), ("hard", "4.E3"))
)


def meshed(folder, dimension, divisions, order):
    return from_text(folder, "a.inp", Grid(dimension, divisions, order).text())


@pytest.mark.parametrize("order", [1, 2])
def test_the_error_falls_with_the_order_and_is_zero_where_elements_are_exact(tmp_path, dimension, order):
    coarse, fine = (meshed(tmp_path, dimension, divisions, order) for divisions in (2, 4))
    errors = [np.linalg.norm(stress_error(mesh, mesh.points**order)) for mesh in (coarse, fine)]
    assert errors[0] / errors[1] == pytest.approx(2**order)
    assert stress_error(fine, fine.points ** (order - 1)).max() < 1e-14


def test_materials_count_by_their_moduli_and_a_jump_between_them_is_no_error(tmp_path):
    grid = Grid(2, 8)
    soft, hard = (grid.elements_where(lambda p, side=side: side * (p[0] - 0.5) > 0) for side in (-1, 1))
    text = f"{grid.text()}*ELSET, ELSET=soft\n{lines(soft)}*ELSET, ELSET=hard\n{lines(hard)}{MATERIALS}"
    mesh = from_text(tmp_path, "a.inp", text)
    x, y = mesh.points.T
    errors = stress_error(mesh, y + 100 * np.sign(x - 0.5))
    np.testing.assert_allclose(errors / errors.min(), np.where(np.isin(grid.elements, soft), 2, 1))


def test_refusals(tmp_path):
    mesh = meshed(tmp_path, 2, 2, 1)
    with pytest.raises(PlanishError, match=r"no vertex field 'STRESS'.* \*EL FILE with S"):
        stress_error(mesh)
    with pytest.raises(PlanishError, match=r"not finite at 1 vertices, such as that at \(1.0, 1.0\)"):
        stress_error(mesh, np.r_[np.ones(8), np.nan])
    with pytest.raises(PlanishError, match="for each of the 9 vertices"):
        stress_error(mesh, np.ones(8))
    mesh.points = np.column_stack([mesh.points, mesh.points[:, 0]])
    with pytest.raises(PlanishError, match="shells"):
        stress_error(mesh, np.ones(9))


def test_a_jump_at_a_step_in_the_thickness_is_no_error(tmp_path):
    grid, text = Grid(2, 8), "*MATERIAL, NAME=m\n*ELASTIC\n1., 0.3\n"
    for side in (-1, 1):
        cells = grid.elements_where(lambda p, side=side: side * (p[0] - 0.5) > 0)
        text += (
            f"*ELSET, ELSET=e{side}\n{lines(cells)}*SOLID SECTION, ELSET=e{side}, MATERIAL=m\n{2 + side}\n"
        )
    mesh = from_text(tmp_path, "a.inp", grid.text() + text)
    errors = stress_error(mesh, mesh.points[:, 1] + 100 * np.sign(mesh.points[:, 0] - 0.5))
    np.testing.assert_allclose(errors, errors.min())
