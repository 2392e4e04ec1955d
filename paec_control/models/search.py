"""Greedy and beam search, which sentences may join at any step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from paec_control.models.host import PADDING, Goal


class Scorer(Protocol):
    def next_log_probs(self, tokens: Tensor) -> Tensor:
        """[rows, position] to [rows, vocabulary]. The search may change the result in place."""

    def reorder(self, order: Tensor) -> None: ...


@dataclass
class _Sentence:
    goal: Goal
    limit: int
    scores: np.ndarray
    """Of its rows."""
    position: int = 0
    finished: list[tuple[float, list[int]]] = field(default_factory=list)


class Search:
    """Finds the best hypothesis of each sentence: at least one token, and at most its limit.

    As in fairseq, hypotheses are ranked by log-probability ÷ length ^ `length_penalty`, and a
    sentence is closed once a beam's worth of them have ended. A sentence's rows are adjacent.
    """

    def __init__(self, scorer: Scorer, eos: int, length_penalty: float = 1.0) -> None:
        self._scorer, self._eos, self._length_penalty = scorer, eos, length_penalty
        self._sentences: list[_Sentence] = []
        self._tokens = np.empty((0, 0), np.int64)

    def __len__(self) -> int:
        return len(self._sentences)

    def add(self, goals: Sequence[Goal], limits: Sequence[int]) -> None:
        """The scorer must have got a beam's worth of rows for each, after those that it had."""
        for goal, limit in zip(goals, limits, strict=True):
            scores = np.full(goal.beam, -np.inf, np.float32)
            scores[0] = 0  # the beams start out the same, so only one of them counts
            self._sentences.append(_Sentence(goal, limit, scores))
        shape = sum(goal.beam for goal in goals), self._tokens.shape[1]
        self._tokens = np.concatenate([self._tokens, np.full(shape, PADDING)])

    def advance(self) -> dict[int, list[int]]:
        """One step. Returns the translations that it finished, by their goals' numbers."""
        log_probs = self._scorer.next_log_probs(torch.from_numpy(self._tokens))
        starts = np.cumsum([0, *(each.goal.beam for each in self._sentences)]).tolist()
        for sentence, start in zip(self._sentences, starts, strict=False):
            if not sentence.position:
                log_probs[start : start + sentence.goal.beam, self._eos] = -math.inf
            elif sentence.position >= sentence.limit:
                rows = log_probs[start : start + sentence.goal.beam]
                rows[:, : self._eos] = rows[:, self._eos + 1 :] = -math.inf
        scores, pieces = self._best(log_probs, starts)

        results, going_on, order, chosen = {}, [], list[int](), list[int]()
        for sentence, start in zip(self._sentences, starts, strict=False):
            extend = self._extend_one if sentence.goal.beam == 1 else self._extend_beam
            if extensions := extend(sentence, start, scores, pieces):
                sentence.position += 1
                going_on.append(sentence)
                order += (row for row, _ in extensions)
                chosen += (piece for _, piece in extensions)
            else:
                results[sentence.goal.number] = max(sentence.finished, default=(0, []))[1]
        if going_on and order != list(range(len(self._tokens))):
            self._scorer.reorder(torch.tensor(order))
        self._sentences, longest = going_on, max((each.position for each in going_on), default=0)
        tokens = np.column_stack([self._tokens[order], np.array(chosen, np.int64)])
        self._tokens = np.ascontiguousarray(tokens[:, tokens.shape[1] - longest :])
        return results

    def finish(self) -> list[list[int]]:
        """The translations of all sentences, in the order of their numbers."""
        results: dict[int, list[int]] = {}
        while self._sentences:
            results |= self.advance()
        return [results[number] for number in sorted(results)]

    def _best(self, log_probs: Tensor, starts: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best scores and their pieces, [rows, any]. A lone row gets only its piece.
        Twice the beam leaves enough to go on with, even if every beam ends here."""
        beams = np.diff(starts)
        count = min(2 * int(beams.max()), log_probs.shape[1])
        if not log_probs.is_cpu:
            scores, pieces = log_probs.topk(count)
            return scores.cpu().numpy(), pieces.cpu().numpy()
        values, shape = log_probs.numpy(), (len(log_probs), count)
        best, places = np.zeros(shape, np.float32), np.zeros(shape, np.int64)
        places[:, 0] = values.argmax(1)  # NumPy's is several times quicker
        for start, beam in zip(starts, beams.tolist(), strict=False):
            if beam > 1:
                rows = slice(start, start + beam)
                best[rows], places[rows] = (part.numpy() for part in log_probs[rows].topk(count))
        return best, places

    def _written(self, sentence: _Sentence, row: int) -> list[int]:
        return self._tokens[row, self._tokens.shape[1] - sentence.position :].tolist()

    def _extend_one(
        self, sentence: _Sentence, row: int, scores: np.ndarray, pieces: np.ndarray
    ) -> list[tuple[int, int]]:
        """The rows that go on, each with its next piece. None do once the sentence is closed."""
        piece = int(pieces[row, 0])
        if piece != self._eos and sentence.position + 1 < sentence.limit:
            return [(row, piece)]
        written = self._written(sentence, row)
        sentence.finished.append((0, written if piece == self._eos else [*written, piece]))
        return []

    def _extend_beam(
        self, sentence: _Sentence, start: int, scores: np.ndarray, pieces: np.ndarray
    ) -> list[tuple[int, int]]:
        beam, done = sentence.goal.beam, sentence.finished
        totals = scores[start : start + beam] + sentence.scores[:, None]
        ranked = np.argsort(-totals, axis=None, kind="stable")[: 2 * beam]
        rows, columns = np.divmod(ranked, totals.shape[1])
        totals, rows, pieces = totals[rows, columns], rows + start, pieces[rows + start, columns]
        ends = (pieces == self._eos) & (totals > -np.inf)
        means = (totals / (sentence.position + 1) ** self._length_penalty).tolist()
        for rank in np.flatnonzero(ends[:beam]).tolist():
            done.append((means[rank], self._written(sentence, rows[rank])))

        going_on = ends.argsort(kind="stable")[:beam]
        is_waiting = len(done) < beam or (
            sentence.goal.is_patient and max(done)[0] < means[going_on[0]]
        )
        if sentence.position >= sentence.limit or not is_waiting:
            return []
        sentence.scores = totals[going_on]
        return list(zip(rows[going_on].tolist(), pieces[going_on].tolist(), strict=True))


def search(
    scorer: Scorer,
    limits: Sequence[int],
    beam: int,
    eos: int,
    patient: bool = True,
    length_penalty: float = 1.0,
) -> list[list[int]]:
    """The best hypothesis of each sentence of a batch that none joins."""
    whole = Search(scorer, eos, length_penalty)
    whole.add([Goal(number, beam, patient) for number in range(len(limits))], limits)
    return whole.finish()
