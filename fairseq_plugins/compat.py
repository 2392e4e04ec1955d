"""An import hook that lets fairseq 0.12 run on current Python and PyTorch.

fairseq's commands import fairseq before they read `--user-dir`, so `paec_fairseq_compat.pth`
installs the hook when Python starts. It costs one set look-up for each import, and loads
`repairs` only when one of the modules below is asked for.
"""

import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python process
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

_BROKEN_MODULES = {
    "fairseq.checkpoint_utils",
    "fairseq.dataclass.configs",
    "fairseq.models.transformer.transformer_config",
    "fairseq.modules.transformer_layer",
    "hydra.conf",  # the release that fairseq pins; left alone unless fairseq imports it
}


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name == "fairseq":  # get ahead of finders added since start-up, such as pytest's
            sys.meta_path.sort(key=lambda finder: finder is not _Finder)
        if name not in _BROKEN_MODULES or "fairseq" not in sys.modules:
            return None
        from fairseq_plugins.repairs import repaired_spec

        return repaired_spec(name, path)


def install() -> None:
    """Put the hook in place. Calling it again does nothing."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
