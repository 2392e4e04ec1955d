"""What a controller sees and what it answers. Users subclass these, through `paec`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from paec_control.decoding.pressure import Load, Pressure, pressure_of
from paec_control.errors import PaecError, is_finite_number, require_count
from paec_control.store.indexes import check_index_name
from paec_control.store.searcher import Hidden
from paec_control.store.store import Store

if TYPE_CHECKING:  # paec info reads the settings, and need not wait for PyTorch
    from torch import Tensor

    from paec_control.models.host import ModelView
    from paec_control.store.neighbours import Neighbours

MAX_K = 1024
_IDLE = pressure_of(Load())


@dataclass(frozen=True)
class RetrievalSettings:
    """The constants that `paec build` fitted, with any flags applied."""

    k: int
    """How many neighbours to retrieve."""
    mix_weight: float
    """λ: the neighbours' share of the probability."""
    temperature: float
    """T: a neighbour counts exp(−squared distance / T)."""
    index: str | None = None
    """"exact", "hnsw" or "ivfpq". None is the store's default."""
    latency_budget: float | None = None
    """Milliseconds for a decoding step."""
    memory_budget: float | None = None
    """Gigabytes for the process."""

    def __post_init__(self) -> None:
        require_count("k", self.k)
        if self.k > MAX_K:
            raise PaecError(f"k must be at most {MAX_K}, got {self.k}")
        if not is_finite_number(self.mix_weight) or not 0 <= self.mix_weight <= 1:
            raise PaecError(f"the mix weight λ must be between 0 and 1, got {self.mix_weight!r}")
        if not is_finite_number(self.temperature) or self.temperature <= 0:
            raise PaecError(f"the temperature must be above 0, got {self.temperature!r}")
        if self.index is not None:
            check_index_name(self.index)
        for name, budget in (("latency", self.latency_budget), ("memory", self.memory_budget)):
            if budget is not None and not (is_finite_number(budget) and budget > 0):
                raise PaecError(f"the {name} budget must be above 0, got {budget!r}")


@dataclass(frozen=True)
class Observation:
    """One output position of a batch. A row is a hypothesis."""

    tokens: Tensor
    """[rows, position]: what each has written so far. With `continuous_batching`, −1 precedes
    the tokens of those that began later."""
    keys: Tensor
    """[rows, key width]: the queries."""
    log_probs: Tensor
    """[rows, vocabulary]: the model's own prediction. Do not change it."""
    sentences: Tensor
    """[rows]: which of the sources given to `Controller.start` or `join` each translates."""
    state: dict[str, Tensor]
    """The controller's own tensors, [rows, ...]. Assign to it; the values follow the beams."""
    pressure: Pressure = _IDLE
    """Of latency, memory and throughput against the budgets; constant without them."""
    overloaded: bool = False
    """The safety valve is shut: whatever the controller decides, nothing is searched."""
    attention: Tensor | None = None
    """[rows, source tokens], from the last decoder layer, if the controller needs attention."""
    context: Tensor | None = None
    """[rows, encoder width]: the source's states, weighted by that attention."""


@dataclass(frozen=True)
class Decision:
    """Whether and where to search: one value for all rows, or one for each."""

    k: int | Tensor
    """How many neighbours. 0 skips the search."""
    index: str | Sequence[str | None] | None = None
    """"exact", "hnsw" or "ivfpq". None is the one in the settings."""


class Controller:
    """Steers retrieval token by token. Override `start`, `decide` or `weigh`; the other methods
    are optional.

    As it stands it is vanilla kNN-MT. One instance serves every batch, so keep what belongs to
    a hypothesis in `Observation.state`.
    """

    uses_memory: bool = True
    """False switches off everything that the memory adds, exact matches included."""
    needs_keys: bool = True
    """False if it never searches the keys, so that a lazy store computes none for it."""
    needs_attention: bool = False
    """True fills `Observation.attention` and `Observation.context`."""
    repairs_fuzzy_matches: bool = False
    """True lets a fuzzy match's stored translation be used, with the parts that differ replaced."""
    weights_id: str = ""
    """Tells one version of its weights or rules from another. A calibration holds for one only."""
    published_pressure: bool = False
    """True computes `Observation.pressure` with the paper's weights."""
    continuous_batching: bool = False
    """True lets sentences `join` a batch at any step, so that its rows differ in position."""

    def __init__(self, settings: RetrievalSettings) -> None:
        self.settings = settings

    def start(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """The first state of a batch, given its source tokens: tensors of [sources, ...]."""
        return {}

    def join(self, sources: Sequence[Sequence[int]], numbers: Sequence[int]) -> dict[str, Tensor]:
        """As `start`, for sources that join the batch. `numbers` are theirs in
        `Observation.sentences`, and may be those of sentences that have ended. A state of
        [sources, any] is padded with zeros to the widest."""
        return self.start(sources)

    def decide(self, observation: Observation) -> Decision:
        """Before the search: whether and where to look."""
        return Decision(self.settings.k)

    def weigh(self, observation: Observation, neighbours: Neighbours) -> Tensor:
        """After the search: each neighbour's share of the probability, [rows, k].

        A row's shares sum to its λ, at most 1; the model gets the rest. Shares of neighbours
        that were not found are ignored. It is not called when no row searched.
        """
        return self.settings.mix_weight * neighbours.softmax(self.settings.temperature)

    def attach_store(self, store: Store, model: ModelView) -> None:
        """Load what decoding needs. It is called before the first batch, and whenever the store
        has changed."""
        if self.uses_memory:
            store.index(self.settings.index)

    def search_and_weigh(
        self, observation: Observation, rows: list[int], hidden: Hidden
    ) -> tuple[Neighbours, Tensor] | None:
        """A search of its own, in place of the store's and of `weigh`.

        Args:
            rows: those that `decide` chose to search.
            hidden: during training, for each of them, the segments that it must not find.

        Returns:
            The neighbours of all rows, and their shares. None leaves the search to the store.
        """
        return None

    def draft_tokens(self, state: dict[str, Tensor], tokens: Tensor) -> list[int]:
        """For speculative decoding of a lone hypothesis: a guess at what follows `tokens`,
        [1, position]. A wrong guess costs time, and never changes the output."""
        return []

    def fuzzy_matches(self) -> dict[int, int]:
        """After a batch: for each source that met one, the id of a segment with nearly the same
        source. The checks compare the output with that segment."""
        return {}


class NoRetrieval(Controller):
    """`none`: the model alone."""

    uses_memory = False
    continuous_batching = True
