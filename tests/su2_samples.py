"""A flow, and restarts of it that are laid out as SU2's are."""

import struct

import numpy as np


def flow(points):
    """Conserved variables. Beside a gas at rest is a jet of Mach 25, whose pressure is easily lost."""
    jet = points[:, 1] > 0.3 + 0.4 * points[:, 0]
    density, speed = np.where(jet, 0.01, 1 + points[:, 0] / 3), 30.0 * jet
    momentum = {f"Momentum_{axis}": density * speed * (axis == "x") for axis in "xyz"[: points.shape[1]]}
    energy = density * (2.5 + speed**2 / 2)
    return {"Density": density, **momentum, "Energy": energy, "Nu_Tilde": points[:, 0] / 7}


def pressure(fields):
    squares = sum(fields[name] ** 2 for name in fields if name.startswith("Momentum_"))
    return 0.4 * (fields["Energy"] - squares / fields["Density"] / 2)


def restart_text(points, fields, number="%.15e"):
    names = ["PointID", *"xyz"[: points.shape[1]], *fields]
    rows = np.column_stack([points, *fields.values()])
    lines = [", ".join([str(k), *(number % value for value in row)]) for k, row in enumerate(rows)]
    return "\n".join([",".join(f'"{name}"' for name in names), *lines, ""])


def restart_bytes(points, fields):
    names = [*"xyz"[: points.shape[1]], *fields]
    heading = struct.pack("<5i", 535532, len(names), len(points), 0, 0)
    heading += b"".join(name.encode().ljust(33, b"\0") for name in names)
    return heading + np.column_stack([points, *fields.values()]).astype("<f8").tobytes()
