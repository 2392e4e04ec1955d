"""The three stages of `esm train`, which `pipeline` runs and resumes.

`imitation` teaches a backbone to follow an expert. `calibration` chooses the damping and the trust
region in closed-loop trials. `gate` learns on which steps a repair pays.
"""

__all__: list[str] = []
