"""Pass this folder to fairseq's --user-dir. Importing it registers `--task knn_translation`."""

import fairseq_plugins.task  # noqa: F401

__all__: list[str] = []
