"""How a request is to be translated. Only requests with the same method share a batch."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from paec._engine import Engine
from paec_control.pipeline.alternatives import with_alternatives
from paec_control.types import Term, Translation, Unit


class Method(NamedTuple):
    engine: Engine
    terms: tuple[Term, ...] = ()
    """They outrank the store's own."""
    alternatives: int = 0

    @property
    def shares_batches(self) -> bool:
        """A lazy store chooses segments for a whole batch, so the load would change the output."""
        return not self.engine.store.manifest.lazy

    def translate(self, units: Sequence[Unit], trace: bool) -> list[Translation]:
        def translated() -> list[Translation]:
            return self.engine.translate(units, trace=trace)

        with (
            self.engine.current() as pipeline,
            pipeline.requiring(self.terms) if self.terms else nullcontext(),
        ):
            if not self.alternatives:
                return translated()
            memory = self.engine.store.segments
            return with_alternatives(pipeline, memory, units, translated, self.alternatives)
