"""Real ranks, started by the `mpiexec` of this environment, run the checks in `on_ranks.py`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "on_ranks.py"
MOST_SECONDS = 900  # with all kernels still to compile; so that ranks that hang fail their test
COMMON = "tags_fields_and_large_ids_come_through"
CHECKS = {
    1: [COMMON],
    2: [
        "a_ball_stays_round_under_a_metric_at_vertices",
        "a_refined_lattice_is_as_dense_at_the_cuts_as_elsewhere",
        "a_capped_front_is_predicted_and_braked_as_a_whole",
        "triangles_are_not_quartered_after_a_capped_level",
        "pieces_that_never_settle_are_calmed",
        "bands_press_no_cells_against_held_facets",
        "sizes_grow_to_held_facets_through_the_cuts",
        "a_loop_keeps_its_geometry",
        "a_cut_keeps_the_size_of_its_body",
        "walls_that_would_cross_are_held",
        "a_tangle_across_the_cuts_is_opened",
        "mistakes_and_other_kinds_of_mesh_are_refused",
        "a_write_that_fails_on_one_rank_leaves_the_old_files",
        "ties_to_a_cad_model_come_through",
        "the_command_prints_once",
    ],
    3: [
        COMMON,
        COMMON,
        "layers_sizes_by_tag_and_held_parts_are_as_on_one_rank",
        "improve_and_smooth_are_as_good_as_on_one_rank",
        "levels_are_subdivided_through_the_cuts",
        "triangles_are_as_many_as_in_one_process",
        "a_corner_that_a_front_closes_is_opened",
        "quality_is_that_of_the_whole",
        "small_sizes_spread_from_a_curved_wall_through_the_cuts",
        "the_metric_from_a_field_is_that_of_the_whole",
        "the_metric_from_a_field_leaves_room_for_curved_walls",
        "an_error_on_one_rank_is_raised_on_all",
        "medit_files_go_through_all_ranks_unchanged",
        "pvtu_has_a_piece_for_each_rank",
    ],
    5: [
        COMMON,
        "two_cells_grow_to_a_front",
        "a_seam_goes_whole_to_one_rank_if_it_fits",
        "a_long_mesh_is_cut_into_slices_that_never_meet",
    ],
}


@pytest.mark.parametrize("ranks", CHECKS)
def test_on_real_ranks(ranks, device, tmp_path):
    pytest.importorskip("mpi4py")
    launcher = shutil.which(
        "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    )
    assert launcher, "there is no mpiexec; the extra `test` has one"
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "RANKS_DEVICE": device, "OPENBLAS_NUM_THREADS": "1"}
    # Under `-m mpi4py`, a check that fails on one rank ends all.
    command = [launcher, "-n", str(ranks), sys.executable, "-B", "-m", "mpi4py", SCRIPT, *CHECKS[ranks]]
    environment = os.environ | settings | {"MPIEXEC_TIMEOUT": str(MOST_SECONDS)}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = [line.split() for line in done.stdout.splitlines()]
    assert [name for name, _ in outcomes] == CHECKS[ranks]
    assert len({outcome for name, outcome in outcomes if name == COMMON}) <= 1, "the result did not repeat"
