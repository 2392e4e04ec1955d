"""`paec serve`: an engine for each language pair, shared by many clients over HTTP.

A request passes `connection` (timeouts) and `middleware` (`access`, `fields`), and reaches a route:
LibreTranslate's in `libretranslate`, `uploads` and `suggestions`; DeepL's in `deepl`; or PAEC's own
in `memory`, `terms`, `weblate`, `metrics` and `page`. A route finds its engine in `stores`, by
`detection` if need be. It hands its work to `service`, which cuts long texts into `chunks` and
queues them for the `worker`, the only user of the models.

Only `keys` and `listener` may be imported without the serve extra.
"""
