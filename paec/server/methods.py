"""How a request is to be translated. Only requests with the same method share a batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from paec._engine import Engine
from paec_control.pipeline.alternatives import with_alternatives
from paec_control.pipeline.pipeline import TextPipeline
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

    @property
    def is_continuous(self) -> bool:
        """Whether requests may join a batch while it is being decoded."""
        decoder = self.engine.pipeline.decoder
        return self.shares_batches and not self.alternatives and decoder.is_continuous

    @contextmanager
    def turn(self) -> Iterator[TextPipeline]:
        """Within it, the engine translates by this method."""
        with (
            self.engine.current() as pipeline,
            pipeline.requiring(self.terms) if self.terms else nullcontext(),
        ):
            yield pipeline

    def translate(self, units: Sequence[Unit], trace: bool) -> list[Translation]:
        def translated() -> list[Translation]:
            return self.engine.translate(units, trace=trace)

        with self.turn() as pipeline:
            if not self.alternatives:
                return translated()
            memory = self.engine.store.segments
            return with_alternatives(pipeline, memory, units, translated, self.alternatives)
