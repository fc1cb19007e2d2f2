"""Cut an extruded boundary layer whose cells are thinner than the kinks of its wall.

No tensor fits such cells, and a vertex that moves alone crosses several rows. So they are cut column by
column, and then held.
"""
