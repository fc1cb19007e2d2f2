"""The colours of the mean ratio, the same in every picture and chart."""

import numpy as np

LEVELS = 20
INVERTED = LEVELS  # the level of a flat or inverted cell

# Red to blue through pale yellow, which the common kinds of colour blindness tell apart.
_STOPS = {0.0: "b2182b", 0.25: "f0703c", 0.45: "fdc874", 0.6: "f7f3b5", 0.75: "c4e4ea", 1.0: "5b9bd0"}
_INVERTED = "d000e0"


def palette() -> np.ndarray:
    """Red, green and blue from 0 to 255 for each level."""
    stops = np.array([list(bytes.fromhex(code)) for code in _STOPS.values()])
    middles = (np.arange(LEVELS) + 0.5) / LEVELS
    ramp = np.column_stack([np.interp(middles, list(_STOPS), channel) for channel in stops.T])
    return np.vstack([ramp, list(bytes.fromhex(_INVERTED))]).round().astype(np.uint8)


def codes() -> list[str]:
    return [f"#{bytes(colour).hex()}" for colour in palette()]


def level_of(ratios: np.ndarray) -> np.ndarray:
    return np.where(ratios > 0, np.clip(ratios * LEVELS, 0, LEVELS - 1).astype(np.uint8), INVERTED)
