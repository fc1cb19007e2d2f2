"""How elements are joined: stars, links, adjacency, colours, order and point location."""
