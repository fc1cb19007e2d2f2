"""Every constant that tunes a cut. A share is of the length of an edge that the level crosses."""

# A vertex moves onto the level if that is within this share, as in Labelle and Shewchuk's isosurface
# stuffing. The nearest go first, so that a neighbour's move does not stand in their way.
WARP_SHARES = 0.15, 0.35
WARP_FLOOR, WARP_KEEP = 0.3, 0.5  # a mean ratio that is good enough for now; else this share of the old shape
ROUNDING = 1e-12  # of the levels next to it: a smaller one is zero
# A vertex that stays counts as on the level within the first share. Within the second it does if it is on the
# boundary, and its value is below the third times the bend of the values, which is how well they are known.
ON_LEVEL, NEAR_LEVEL, DOUBT = 1e-4, 0.3, {2: 1.5, 3: 0.5}
TAPER = 0.5  # and if a neighbour on the boundary has less than this share of its value
# The misfit of the parabolas, over the rise of the values along edges. Below the first the level is known
# exactly, and from the second on only to within a cell's size.
SMOOTH, NOISY = 0.03, 0.09
LEAST_KINK = 0.6  # of the kink in a distance from facets: smooth values show under half of that
AGREEING = 1.0  # of the rise along a vertex's offset: how far a carried value may be from that
# Values with this mean misfit are tried as a profile that saturates, which must cut it to the second share.
STEEP, BETTER_FIT = 0.01, 0.4
TRIAL_VERTICES = 1000  # at which the kind of profile is chosen
SATURATED = 1e-16  # of a limit: a value that is nearer to it differs by rounding
COATING = 0.4  # of a cell's height: a thinner layer on the boundary has poor cells, whatever the noise

# A column stands on a wall whose facet is so many times as wide as its first edge is long. The cosines are
# those of that edge with the wall's normal, and of each further edge with the one below it.
LEAST_ASPECT, ON_WALL, UP_COLUMN = 3.0, 0.5, 0.9
THIN_ROW = 1.5  # of the kink between the wall's facets: tensors fit only rows that are higher
# The factors by which the moves of columns may change the size of a cell. Reaching the wall is worth more.
WARPED_SIZES, CARRIED_SIZES = (0.35, 2.0), (0.1, 4.0)
CLOSED_SIZE = 0.02  # the least such factor in removing a vertex between two rows, which refuses flat cells

SAME_VALUES = 1e-6  # of a function's range: a field that is so near to it is that function, in any precision
ROOT_STEPS = 80  # enough for a function that jumps; a smooth one takes about six
ROOT_TOLERANCE = 1e-12  # of the segment that is searched
REACH = 0.5  # how far a vertex looks for a function's level, over the height of its cells
GRAZING = 0.05  # the sine at which a level runs along a boundary, so that no slide on that gets nearer
LEVEL_FLOOR = 0.2  # a mean ratio, below which no cell is squeezed to reach that level
HARMLESS = 0.7  # of its shape: a cell may fall to this even so, as those of a coating are all below that
OFF_LEVEL = 1e-6  # of the reach: a vertex that is further from a function's level is reported

# A side is a coating if chords both add and take the first share of its size, and may be wrong by the second.
THIN, MOST_ERROR = 0.05, 0.05
CLOSER = 0.4, 0.15  # of its thickness: the interface's tolerance in each further attempt
MOST_REFINEMENT = 50.0  # a factor on its facets that is not spent unasked
MOST_MISSED = 0.01  # of a side of a function: what lies in cells whose corners are all on the other
MOST_PROBES = 100_000  # cells in which that is looked for

INTERFACE_ANGLE = 67.0  # as a feature angle, it lets the edges of a patch leave its tangent plane by 50°
RINGS = 2  # of vertices round the interface that are resized and polished
ITERATIONS = 6  # of resizing round the cut, at the most
LENIENCE = (
    1.13  # on the length at which an edge is split, so that the diagonals of a lattice of cubes are not
)
BIAS = 1.1  # on the unit range, while there are more vertices than before. Else each cut would add some
# The count is then evened out in so many passes, on edges whose length is not between these.
BALANCING_PASSES, SPARE_LENGTHS = 4, (0.9, 1.1)
SETTLED = 0.1  # of the first iteration's splits and collapses

# Cells that are still below this mean ratio are repaired with no limit on how facets turn and tilt, and the
# level of values gives way to them: by so many times its patch's sag, and by this share of its resolution.
ROUGH, YIELD_OVER_SAG, YIELD_SHARE = 0.55, 3.0, 0.5
DESPERATE = 0.5  # below this it then gives way by all that share, in any direction, and at its pinches too
YIELD_ROUNDS, YIELD_STEPS = 6, 5  # each step is half of the one before
