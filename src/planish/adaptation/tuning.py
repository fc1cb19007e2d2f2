"""Every constant that tunes adaptation. Lengths are in the metric, and qualities are mean ratios.

A dict has a value for each dimension. The rules in `operators` explain those that are named after theirs.
"""

import math
from typing import NamedTuple

from planish.numerics.simplex import FLAT

# Edge lengths
SURELY_UNIT = 1.36  # below √2 by as much as a move may change a vertex's metric
LONG = 1.44  # a little above √2, as smoothing shortens the edges at the limit
SHORT = 0.73  # a little above 1/√2, so that edges at the limit are not left to drift out of it
FAR_TOO_LONG, FAR_TOO_SHORT = 2.2, 0.4  # a mesh has not converged while it can still be rid of such edges
# A collapse may make edges a little too long. The splits that follow shake the mesh into a better one; at
# 1.6 that never dies down, and at `CALM` it stops at once.
SHAKEN, CALM = 1.45, 1.38
SWAP_LONGEST, REPAIR_LONGEST = 1.6, 2.0

# Selection. Candidates whose gains differ by less than 1 are taken in random order.
SELECTION_ROUNDS = 2  # a third adds little that the next pass would not
GAIN_PER_DOUBLING, GAIN_PER_HALVING, GAIN_PER_SHAPE = 8.0, 4.0, 16.0
SLOTS_PER_CANDIDATE = 8  # two new edges that meet in a slot only make one candidate wait for the next pass

# Splits and collapses
VALID = 1000 * FLAT  # no operation makes a cell this flat
FLOOR, SPLIT_KEEP, COLLAPSE_KEEP = 0.3, 0.8, 0.7  # see `least_acceptable`
POOR = 0.01  # a shape; see there too
LEADER_KEEP = 0.1  # a ring's longest edge needs only this share of its worst shape, or none could go first
RIVAL = 1.1  # an edge waits for one in its ring this much longer: going out of turn breeds flat cells
MOST_OFF_CENTRE = 0.2
TOWARDS_RING = 0.7  # the second place tried for a new inner vertex, on the way to the centre of its ring
QUARTER_ABOVE = 1.5  # the halves of a shorter edge would be ripe for a collapse
QUARTER_RIVAL = 1.6  # more than `RIVAL`, since the longer edge is about to be split as well
QUARTER_FLOOR, QUARTER_KEEP = 0.2, 0.4
WORTH_QUARTERING = 0.2  # splits for each vertex
LAST_FEW = 0.001  # of the splits so far, at which quartering ends

# Levels, from the finest: the fewest cells that each may have, and the most over those that its sizes imply.
# A smaller one saves little, and its few edges miss their lengths alike, as those of a second do in 2D.
LEVELS = {2: ((1000, 1.35),), 3: ((1000, 1.35), (4000, 1.1))}
LEVEL_SHARE = 0.5  # of the input's cells; coarsening it further costs more than a level saves
LEVEL_SLACK = {2: 1.0, 3: 1.03}  # a factor on its lengths, as the edges inside a tetrahedron come out longer
LEVEL_MEDIAN = {2: 0.955, 3: 0.8}  # the least; a lattice that is worse than an irregular mesh would last
LEVEL_HOPELESS = 1.2  # an excess; a level that grows to it and is below that median will stay below

# Swaps
SWAP_BELOW = {2: 0.95, 3: 0.82}  # swaps are almost never found among better cells
HOPED, SWAP_KEEP, ALLOWANCE = {2: 0.9, 3: 0.85}, {2: 0.6, 3: 0.8}, {2: 1.0, 3: 1.25}
DESPERATE, REGULARITY = 0.2, 0.8
LARGEST_RING = 7
LEAST_SAVING = 1e-3

# Moves; see `newton.Tuning`
KNEE = {2: 0.65, 3: 0.58}  # a cell's cost rises steeply below this; higher lifts the worst and costs the mean
UNITS = {2: 0.08, 3: 0.1}  # the weight of unit lengths against shape
GUARD = 0.4  # polishing trades a star's worst cell for its mean only above this
RESIZING_MOVES = {"wake": 0.025, "rest": 0.003, "stride": 1.6}
POLISHING_MOVES = {"wake": 0.008, "rest": 0.001, "stride": 1.3}
ROOM_PASSES = 30  # each removes one of the layers that keep a new vertex off the geometry
ROOM_KEEP = 0.1  # of the worst shape, in such a collapse
GENTLE_ROUNDS, LAST_ROUNDS = 3, 3  # of snapping at the end: with no collapse, and with the vertex's own
SNAP_FLOOR = 0.01  # a shape, below which repeated tries to reach the geometry do not squeeze a cell
STRADDLE_FLOOR = 0.4  # a mean ratio, below which no cell is squeezed to keep the size of a level set's body

# Sliver removal
SLIVER = 0.6  # few cells are poorer after polishing, so each can be given every remedy
SLIVER_IF_CORRECTED = 0.68  # a cell that is poor in a corrected tensor can be twice as poor in the given one
BARELY_OPEN = 1e-6  # a shape: cells below it are removed before anything else
REPAIR_GAIN = 1.05  # the factor by which a collapse or an insertion must raise its worst shape
REPAIR_KNEE = 0.7  # of the distortion of a cell at the threshold
FEWER, BETTER = 0.9, 1.01  # a round must bring one of these factors, on the slivers' count or the worst shape
INSERT_STEPS, INSERT_POWER = 12, 4  # of Newton's method on the sum of this power of the distortions
# Random steps, if the worst cell is still below a quality, for the cells within a factor of it.
SEARCH_BELOW, SEARCH_SPAN = {2: 0.6, 3: 0.5}, 1.12
SEARCH_IF_CORRECTED = 0.65  # for the reason of `SLIVER_IF_CORRECTED`
SEARCH_REACH, SEARCH_SWEEPS, SEARCH_ROUNDS = 0.25, 8, 4

# Refinement of thin cells
THIN = {2: 0.4, 3: 0.3}  # a needle of 4:1, or a plate of 13:1; what is left of a sound mesh is better
FINEST_OVER_HEIGHT = 1.5  # a cell that is still thin at this size is so for an angle of the geometry
FINEST_OVER_HELD = 1.5  # finer cells beside an edge that cannot be split are only thinner
FINEST_OVER_BOX, FINEST_OVER_OFFSET = 1e-6, 1e-10  # of the diagonal and the coordinates, whose digits run out
HALVING_ROUNDS, HALVING_PASSES = 40, 2  # two passes halve both long edges of a needle before it is tidied
# For each attempt, the share of the mesh's worst shape that a halving must leave. The first is bold, as a
# needle leaves a flatter cap, which the next halving cures.
HALVING_KEEP = 0.1, 1.0, 1.0
# Each time the added cells have grown by this factor, the thin ones must be fewer or better by that one.
# In a gap they gain as fast as they are halved, and at an angle of the geometry not at all.
FIRST_CHECK, CHECK_GROWTH, CHECK_GAIN = 500, 4, 1.1
CHECK_ROUNDS = 4  # at least, between two checks: from one round to the next, the caps hide the gain
MOST_ADDED, MOST_GROWTH = 200_000, 2.0  # cells; it ends past both, as a wide thin gap takes any number
# More thin cells than there were are outweighed by this gain in the worst shape, or that fall in their share.
WORTH_REFINING, RARER = 2.0, 4.0
WEDGE = math.cos(math.radians(7))  # between two facets; a tetrahedron that fills less is `THIN` at any size
ROUNDING = 1e-9  # of a shape; the halves of a cell in a sharp corner are as thin as it was
MOST_SIZE_CHANGE = 0.02  # of a material, by refining thin cells

# The schedule
MOST_STRAGGLING = 40  # iterations in which the mesh is settled but for a few edges that are far off
# Where the metric turns within a cell, a few edges are split and collapsed again for ever. After so many such
# iterations in a row, the length at which to split grows by a factor in each; later, moves are guarded too.
LENIENT_AFTER, LENIENCE, CAREFUL_AFTER = 2, 1.07, 8
# Refinement stops at this many times the cells that are asked for, and a few more. The metric is then held
# back until no edge is longer than the last of these.
RUNAWAY, SPARE_CELLS, LAST_STEP = 4.0, 20_000, 1.5
# A corrected metric is renewed after so many changes for each vertex, or so many iterations. Caps depend on
# the mesh, so each renewal stirs a settled one, and is put off by one more for each few that it has taken.
STALE_CHANGES, STALE_ITERATIONS, STRAGGLERS_PER_DELAY = 0.03, 3, 2
SETTLED = 0.08  # splits and collapses in one iteration, for each vertex; fewer only shake the mesh
# Where the metric bends much within a cell, changes never die down, and a steady vertex count must do.
STEADY_ITERATIONS = 6
RESIZING_PASSES, POLISHING_PASSES = 2, 3  # of one operator in a row, at the most
WORTH_REPEATING = 0.05  # of the operations of the passes before
COARSENING = 0.04  # collapses in one pass, for each vertex, at which further passes follow at once
ADAPT_POLISH, IMPROVE_POLISH, SLIVER_ROUNDS, SNAP_ROUNDS = 3, 8, 12, 10


class Limits(NamedTuple):
    """How hard resizing tries."""

    is_final: bool  # a coarser level leaves stragglers and capped layers to the final one
    iterations: int
    biases: int  # see `ComplexityControl`
    steady: float  # the change of the vertex count over `STEADY_ITERATIONS`
    settled_if_subdivided: float  # in place of `SETTLED`, as no earlier iterations have made the edges unit


FINAL_LIMITS = Limits(True, iterations=200, biases=8, steady=0.01, settled_if_subdivided=0.04)
LEVEL_LIMITS = Limits(False, iterations=80, biases=2, steady=0.05, settled_if_subdivided=SETTLED)

# Size control and complexity control
TAG_GRADATION = 1.3  # sizes by tag jump, so they are always graded
NOTICEABLE = 0.1  # a change in the density of a vertex's metric that is worth a new look at its cells
STEP = 5.0  # the longest that an edge may be along an axis of the followed metric; 3 to 8 give like meshes
STEP_IF_HELD = 2.0  # there the steps stay, and take up whatever is still too long beside the held edges
# The `Transition` from held edges. Beside shorter ones the passes find their own way, and always the same.
# A greater length or rate leaves more room for the sizes that are asked for, and poorer cells.
HELD_TOLERATED, HELD_LENGTH, HELD_RATE = 4.0, {2: 1.9, 3: 1.3}, {2: 1.0, 3: 0.85}
THIN_LAYER = 128.0  # a stretching; such a transition would thicken it over more than five of its long cells
WORTH_RESTORING = 16.0  # a stretching; beyond it, `lift_beside_held` spoils more than it gains
# For `lift_beside_held`: how much stretching `raise_to` gives back, and a step that leaves that in place;
# the factor above the worst mean ratio up to which cells are repaired, and how often.
RESTORED, STEP_IF_RESTORED, LIFT_SPAN, LIFT_ROUNDS = 3.0, 10.0, {2: 2.5, 3: 1.5}, 4
FAR_OFF = 0.1  # with a cell below this, the mesh may need such steps
# The greatest shear, L²/hR, that is let be. A wall's vertices must lie on its curve, and a front's need not:
# it is followed better, by its own measure, without a cap. Either of these brings the cap in everywhere.
WALL_SHEAR, FREE_SHEAR = 1.8, {2: 8.0, 3: 25.0}
TOLERATED_SHEAR = 8.0  # beyond it a front that is not capped has more cells than its metric implies
LOOK_AT_GROWTH, LOOK_AFTER = 3.0, 8  # of the mesh, or iterations, after which the shear is measured again
# Factors by which narrow angles of the boundary are opened: the first that keeps the count within that one.
OPENINGS, MOST_FOR_ANGLES = (256.0, 64.0, 16.0, 4.0, 2.0), 1.2
WORTH_TELLING = 1.5  # a factor on the metric's density
NEAR_ENOUGH = 1.085  # the count over the prediction
NEAR_ENOUGH_IF_CAPPED = {2: 1.25, 3: 1.2}  # the shear that a cap leaves costs cells; see `CAPPED_CELLS`
NEAR_ENOUGH_IF_REGULAR = 1.5  # triangles of one size lose more by losing their regular pattern
SURE_SHARE = 0.5  # of the predicted cells that corrections and layers add, for refusing a job at once
FEWEST_CELLS = 300  # in a coarser mesh the boundary decides the count
BIAS_GAIN, STRONGEST_BIAS = 1.2, 1.25

# Memory
BYTES_PER_CELL = 450  # the peak that is measured, with a margin
CELLS_PER_VERTEX = {2: 2.0, 3: 5.5}
OVERSHOOT = 1.5  # a mesh on its way may have this many more cells than it ends with
OVER_PREDICTION = 1.6  # beyond which the user is told
GROWTH = 1.5  # of a table that is full
COMPACT_AT = 2.0  # the growth of the tables at which they are worth compacting
SPARE = 1.15  # the pass that reaches that growth should still fit
POOL_ROOM = 3.0  # for the stars, over what they need
