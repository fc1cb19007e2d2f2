from dataclasses import replace

import pytest
from invariants import measures
from shapes import box, with_halves

import planish
from planish.io import write_solution


def areas(path):
    mesh = planish.read(path)
    return {tag: measures(mesh.points, mesh.cells[mesh.tags == tag]).sum() for tag in set(mesh.tags.tolist())}


def test_the_level_set_is_the_one_field_or_a_file(run):
    mesh = box(6, 2)
    planish.write("in.mesh", replace(mesh, point_data={"sol0": mesh.points[:, 0] - 0.3}))
    assert run("cut in.mesh out.mesh --json").json["after"]["min"] > 0.5
    assert areas("out.mesh") == pytest.approx({3: 0.3, 2: 0.7})
    write_solution("other.sol", {"y": mesh.points[:, 1]}, mesh)
    assert run("cut in.mesh out.vtu --level-set other.sol --value 0.4 --keep outside --size 0.2").status == 0
    assert areas("out.vtu") == pytest.approx({2: 0.6})
    assert "'sol0', 'level_set'" in run("cut out.vtu again.vtu").error


def test_tags_by_material(run):
    mesh = with_halves(box(6, 2))
    planish.write("in.vtu", replace(mesh, point_data={"y": mesh.points[:, 1]}))
    for tags in ("--tags 10=7,8", "--tags 7,8 --tags 20=uncut"):
        assert run("cut in.vtu out.vtu --value 0.4 --interface-tag 5", tags).status == 0
        assert areas("out.vtu") == pytest.approx({7: 0.2, 8: 0.3, 20: 0.5})
    assert run("cut in.vtu out.vtu --tags 10=7").status == 2
