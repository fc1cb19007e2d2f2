"""Which files in the folder of real meshes are meshes that planish takes."""

import os
from pathlib import Path

FOLDER = os.environ.get("PLANISH_TEST_MESHES")
FILES = sorted(Path(FOLDER).iterdir()) if FOLDER else [Path("none")]
NO_MESHES = (".sol", ".solb", ".tsv", ".step")
# With the count of simplices that they are cut into.
NO_SIMPLICES = {"naca0012_quads.su2": 2 * 14336, "cae_two_instances.inp": 6 * 180}
NAMES = [path.name for path in FILES if path.suffix not in NO_MESHES and path.name not in NO_SIMPLICES]
