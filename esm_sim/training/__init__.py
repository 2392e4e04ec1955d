"""The three stages of `esm train`: imitation, calibration and the gate."""

__all__: list[str] = []
