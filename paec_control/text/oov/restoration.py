"""Putting back the characters that the model could neither read nor write.

A model mostly copies `<unk>` from source to output, so the unknown pieces of the two are paired by
their surroundings. The source outranks the memory: a neighbour's "≥" must not replace its "≤".
"""

from collections.abc import Sequence

from paec_control.text.oov.letters import UNKNOWN_LETTER, letter_for
from paec_control.text.oov.reinsertion import reinsert
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.oov.unknowns import Unknown, same_family, shared_context, unknown_at
from paec_control.text.vocabulary import Tokenizer


def restore(
    source: Sequence[str],
    output: Sequence[str],
    tokenizer: Tokenizer,
    spellings: Spellings,
    language: str,
) -> str:
    """The text of `output`, whose pieces are `STAND_IN` where the model wrote `<unk>`.

    A letter that neither the source, the memory nor the word list of the target `language`
    explains is left as `UNKNOWN_LETTER`.
    """
    join = tokenizer.join
    wanted = [
        unknown_at(source, i, join)
        for i, p in enumerate(source)
        if p not in tokenizer.source_vocabulary
    ]
    oovs = [
        unknown_at(output, i, join)
        for i, p in enumerate(output)
        if p not in tokenizer.target_vocabulary
    ]
    guesses = [spellings.guess(oov) for oov in oovs]
    pieces = list(output)
    for oov, guess in zip(oovs, guesses, strict=True):
        pieces[oov.position] = guess or ("" if oov.piece == STAND_IN else oov.piece)

    scores = [
        [_affinity(origin, oov, guess) for oov, guess in zip(oovs, guesses, strict=True)]
        for origin in wanted
    ]
    pairs = _pair_up(scores)
    for row, column in pairs.items():
        if not same_family(wanted[row].text, oovs[column].text):
            pieces[oovs[column].position] = wanted[row].piece
    open_letters = [
        (oov, guess)
        for column, (oov, guess) in enumerate(zip(oovs, guesses, strict=True))
        if column not in pairs.values() and len(oov.text) == 1 and not spellings.has(oov, guess)
    ]
    for oov, _ in open_letters:
        pieces[oov.position] = UNKNOWN_LETTER
    for oov, guess in open_letters:
        pieces[oov.position] = letter_for(oov, guess, pieces, tokenizer, language)
    text = join([piece for piece in pieces if piece])
    dropped = [origin for row, origin in enumerate(wanted) if row not in pairs]
    text = reinsert(text, source, wanted, dropped, tokenizer) if dropped else text
    return spellings.typography.restored(text, tokenizer, language)


def _affinity(origin: Unknown, oov: Unknown, guess: str | None) -> float:
    """How well an unknown piece of the source fits one of the output. 0 means that it does not."""
    same_piece = origin.piece in (oov.piece, guess)
    shared = shared_context((origin.before, origin.after), (oov.before, oov.after))
    if origin.is_inside_word:
        fits = same_piece or shared_context(origin.letters_around, oov.letters_around) > 0
    elif guess and not same_piece:  # the piece is part of a word that the memory knows
        fits = shared_context(origin.letters_around, oov.letters_around) >= 3
    else:
        fits = same_piece or shared > 0 or origin.attachment == oov.attachment
        fits = fits or not any(oov.letters_around)
    return fits * (2 + same_piece + (origin.attachment == oov.attachment) + shared / 2)


def _pair_up(scores: list[list[float]]) -> dict[int, int]:
    """Pair rows with columns in order; then again what is left, for phrases that moved."""
    pairs: dict[int, int] = {}
    while True:
        rows = [row for row in range(len(scores)) if row not in pairs]
        taken = set(pairs.values())
        columns = [
            column for column in range(len(scores[0]) if scores else 0) if column not in taken
        ]
        found = _best_in_order([[scores[row][column] for column in columns] for row in rows])
        if not found:
            return pairs
        pairs |= {rows[row]: columns[column] for row, column in found}


def _best_in_order(scores: list[list[float]]) -> list[tuple[int, int]]:
    """The order-preserving pairing with the highest total, by dynamic programming."""
    height, width = len(scores), len(scores[0]) if scores else 0
    best = [[0.0] * (width + 1) for _ in range(height + 1)]
    for row in reversed(range(height)):
        for column in reversed(range(width)):
            paired = scores[row][column] + best[row + 1][column + 1]
            best[row][column] = max(paired, best[row + 1][column], best[row][column + 1])
    pairs, row, column = [], 0, 0
    while row < height and column < width:
        score = scores[row][column]
        if score and best[row][column] == score + best[row + 1][column + 1]:
            pairs.append((row, column))
            row, column = row + 1, column + 1
        elif best[row][column] == best[row + 1][column]:
            row += 1
        else:
            column += 1
    return pairs
