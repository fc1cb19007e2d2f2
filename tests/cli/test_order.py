import numpy as np
from curved_solids import round_ball, wall_nodes
from round_shapes import ball
from shapes import box

import planish


def test_order_adds_nodes_on_the_geometry_or_drops_them(run):
    planish.write("in.vtu", ball(3, 2))
    assert run("adapt in.vtu second.vtu --size 0.3 --order 2").status == 0
    second = planish.read("second.vtu")
    assert np.abs(np.linalg.norm(second.points[wall_nodes(second)], axis=1) - 1).max() < 1e-4
    assert run("improve second.vtu first.vtu --order 1").status == 0
    assert planish.read("first.vtu").mid_nodes is None
    assert "scaled Jacobian" not in run("quality second.vtu --order 1").out
    assert "scaled Jacobian" in run("quality first.vtu --order 2").out
    assert run("improve in.vtu out.vtu --order 3").status == 2


def test_min_holds_for_the_scaled_jacobian_too(run):
    planish.write("good.vtu", round_ball(2, 2))
    passed = run("quality good.vtu --min 0.3")
    assert passed.status == 0 and "scaled Jacobian" in passed.out
    for shift, least, inverted in ((0.2, "has the scaled Jacobian 0.2", 0), (0.3, "has -0.866", 1)):
        mesh = box(1, 2).with_order(2)
        mesh.points[(mesh.points == (0.5, 0)).all(axis=1), 1] = shift
        planish.write("bad.vtu", mesh)
        failed = run("quality bad.vtu --min 0.3")
        assert failed.status == 1 and f"flat or inverted cells: {inverted}" in failed.out
        assert "1 cell is below --min 0.3" in failed.err[-1] and least in failed.err[-1]
