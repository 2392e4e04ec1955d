"""Greedy and beam search."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor


class Scorer(Protocol):
    def next_log_probs(self, tokens: Tensor) -> Tensor:
        """[rows, position] to [rows, vocabulary]. The search may change the result in place."""

    def reorder(self, order: Tensor) -> None: ...


def search(
    scorer: Scorer,
    limits: Sequence[int],
    beam: int,
    eos: int,
    patient: bool = True,
    length_penalty: float = 1.0,
) -> list[list[int]]:
    """The best hypothesis of each sentence: at least one token, and at most its limit.

    As in fairseq, hypotheses are ranked by log-probability ÷ length ^ `length_penalty`, and a
    sentence is closed once `beam` of them have ended. A `patient` search also waits while an
    unfinished one is ahead: retrieval can leave one sure hypothesis among poor ones that end early,
    and cut it off.
    """
    if beam == 1:
        return _greedy(scorer, limits, eos)
    return _beam(scorer, limits, beam, eos, patient, length_penalty)


def _greedy(scorer: Scorer, limits: Sequence[int], eos: int) -> list[list[int]]:
    results: list[list[int]] = [[] for _ in limits]
    active = list(range(len(limits)))
    tokens = torch.empty(len(active), 0, dtype=torch.long)
    while active:
        log_probs = scorer.next_log_probs(tokens)
        if not tokens.shape[1]:
            log_probs[:, eos] = -math.inf
        # NumPy's is several times quicker on the CPU.
        chosen = (
            log_probs.numpy().argmax(1) if log_probs.is_cpu else log_probs.argmax(1).cpu().numpy()
        )
        tokens = torch.cat([tokens, torch.from_numpy(chosen)[:, None]], 1)
        ended = []
        for row, token in enumerate(chosen.tolist()):
            sentence = active[row]
            if token != eos:
                results[sentence].append(token)
            if token == eos or len(results[sentence]) >= limits[sentence]:
                ended.append(row)
        if ended:
            order = _without(len(active), ended)
            active, tokens = [active[row] for row in order], tokens[order]
            if active:
                scorer.reorder(torch.tensor(order))
    return results


def _beam(
    scorer: Scorer, limits: Sequence[int], beam: int, eos: int, patient: bool, length_penalty: float
) -> list[list[int]]:
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in limits]
    active = list(range(len(limits)))
    tokens = torch.empty(len(active) * beam, 0, dtype=torch.long)
    scores = torch.full((len(active), beam), -math.inf)
    scores[:, 0] = 0  # the beams start out the same, so only one of them counts
    while active:
        position = tokens.shape[1]
        log_probs = scorer.next_log_probs(tokens)
        if not position:
            log_probs[:, eos] = -math.inf
        at_limit = [place for place, sentence in enumerate(active) if position >= limits[sentence]]
        for place in at_limit:
            rows = log_probs[place * beam : (place + 1) * beam]
            rows[:, :eos] = rows[:, eos + 1 :] = -math.inf

        # Twice the beam leaves enough to go on with, even if every beam ends here.
        best, pieces = (part.cpu() for part in log_probs.topk(min(2 * beam, log_probs.shape[1])))
        totals, places = (best + scores.view(-1, 1)).view(len(active), -1).topk(2 * beam)
        pieces = pieces.view(len(active), -1).gather(1, places)
        origins = places // best.shape[1] + beam * torch.arange(len(active))[:, None]
        ends = (pieces == eos) & (totals > -math.inf)
        means = (totals / (position + 1) ** length_penalty).tolist()
        for place, rank in ends[:, :beam].nonzero().tolist():
            finished[active[place]].append(
                (means[place][rank], tokens[origins[place, rank]].tolist())
            )

        going_on = ends.byte().argsort(dim=1, stable=True)[:, :beam]
        ended = []
        for place, (sentence, leader) in enumerate(
            zip(active, going_on[:, 0].tolist(), strict=True)
        ):
            done = finished[sentence]
            waiting = len(done) < beam or (patient and max(done)[0] < means[place][leader])
            if place in at_limit or not waiting:
                ended.append(place)
        kept = _without(len(active), ended)
        active = [active[place] for place in kept]
        if active:
            scores, order, pieces = (t.gather(1, going_on)[kept] for t in (totals, origins, pieces))
            tokens = torch.cat([tokens[order.flatten()], pieces.view(-1, 1)], 1)
            scorer.reorder(order.flatten())
    return [max(done, default=(0, []))[1] for done in finished]


def _without(count: int, ended: list[int]) -> list[int]:
    """The other places, with the last ones moved into the gaps: the least to copy."""
    order = list(range(count))
    for place in reversed(ended):
        order[place] = order[-1]
        order.pop()
    return order
