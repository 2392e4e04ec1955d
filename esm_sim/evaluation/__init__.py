"""Fair comparisons of methods: tuned alike, run on the same episodes, and given intervals.

`tuning` gives each baseline as many trials as ESM has. `results` runs matched test episodes and
bootstraps paired differences, which `table` and `page` show. `bench` times a step.
"""

__all__: list[str] = []
