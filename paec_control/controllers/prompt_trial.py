"""Whether retrieval at each token helps a chat model that already has the matches in its prompt.

Segments are held out of the memory and teacher-forced. A sign test compares the tokens that
retrieval puts right with those that it puts wrong.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import torch

from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.prompt import save_trial
from paec_control.controllers.vanilla import load_settings
from paec_control.decoding.retrieval import Retrieval
from paec_control.models.host import Host, PromptedHost
from paec_control.pipeline.cover import cover
from paec_control.pipeline.prompting import Prompter
from paec_control.pipeline.word_index import WordIndex
from paec_control.progress import log, progress_bar
from paec_control.store.holdout import held_out
from paec_control.store.job_store import JobStore
from paec_control.store.keys import tokenise
from paec_control.store.store import Store
from paec_control.text.markup.masking import keyed_texts
from paec_control.types import Segment

_HELD_OUT, _FEWEST_SEGMENTS = 100, 200
_TOKENS, _LONGEST = 500, 50
_LEVEL = 0.05


def try_retrieval(store: Store, host: Host, may_run: bool = True) -> None:
    """For a chat model, save the verdict. With no trial, it is that the prompt is enough."""
    if not isinstance(host, PromptedHost):
        return
    counts = Counter[str](tokens=0, gained=0, lost=0)
    if may_run and store.manifest.segments >= _FEWEST_SEGMENTS:
        with held_out(store, _HELD_OUT) as (path, test), closing(Store.open(path)) as view:
            view.device = host.device
            counts.update(_trial(view, host, _short_ones(test, host)))
    helps = is_gain(counts["gained"], counts["lost"])
    if counts["tokens"]:
        log.info(
            "Beside the prompt, retrieval put %d of %d tokens right and %d wrong, so auto %s",
            counts["gained"],
            counts["tokens"],
            counts["lost"],
            "uses both" if helps else "uses the prompt alone",
        )
    save_trial(store.path, helps, dict(counts))


def is_gain(gained: int, lost: int) -> bool:
    """An exact one-sided sign test, as few tokens change."""
    changed = gained + lost
    return sum(math.comb(changed, n) for n in range(lost + 1)) / 2**changed <= _LEVEL


def _short_ones(test: Sequence[Segment], host: Host) -> list[tuple[str, list[int], list[int]]]:
    """Each one's source, and the tokens of both sides."""
    chosen, room = [], _TOKENS
    for segment in test:
        if room > 0 and (pair := tokenise(segment, host)) and len(pair.target_pieces) <= _LONGEST:
            target = host.tokenizer.target_vocabulary.ids(pair.target_pieces)
            chosen.append((keyed_texts(segment)[0], pair.source, target))
            room -= len(target) + 1
    return chosen


@torch.inference_mode()
def _trial(
    store: Store, host: PromptedHost, test: Sequence[tuple[str, list[int], list[int]]]
) -> Counter[str]:
    index, searched, counts = WordIndex(store), store, Counter[str]()
    if store.manifest.lazy:
        searched = JobStore(store, host, lambda: host)
        searched.choose(cover([text for text, _, _ in test], index, store.segments))
    retrieval = Retrieval(searched, Auto.load(store.path, load_settings(store.path)), host)
    prompter = Prompter(host, store.manifest.model.languages, index)
    with progress_bar("Trying retrieval", len(test), "segments") as bar:
        for text, source, target in test:
            examples = prompter.examples(prompter.shown_for(text, source, uses_memory=True))
            keys, log_probs = host.teacher_force([source], [target], True, [examples])
            assert log_probs is not None
            step, written = retrieval.step([source]), torch.tensor([target], dtype=torch.long)
            for place, truth in enumerate([*target, host.tokenizer.target_vocabulary.eos]):
                key, own = (each[place, None].to(host.device) for each in (keys, log_probs))
                mixed = step.mix(written[:, :place], key, own)
                before, after = (int(each.argmax()) == truth for each in (own, mixed))
                counts.update(tokens=1, gained=int(after > before), lost=int(after < before))
            bar.update(1)
    return counts
