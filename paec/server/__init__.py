"""`paec serve`: one engine, shared by many clients over HTTP.

A request passes `connection` (timeouts) and `middleware` (`access`, `fields`), and reaches a route
in `libretranslate`, `memory`, `metrics` or `page`. A route hands its work to `service`, which cuts
long texts into `chunks` and queues them for the `worker`, the only user of the model.

Only `keys` and `listener` may be imported without the serve extra.
"""
