"""The rival of the release benchmark: all of the model's weights, fine-tuned on the memory.

It reads the memory as a store does, with masks for markup, and is decoded by the same pipeline,
with the same checks, exact matches and spellings. Only the retrieval of tokens is left out.
"""

import dataclasses
import random
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from paec import Controller, Decision
from paec_control.controllers.examples import examples_from
from paec_control.controllers.vanilla import load_settings
from paec_control.linear import has_bfloat16
from paec_control.models.batches import length_sorted_batches, padded
from paec_control.models.huggingface import TransformersHost
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store

WARM_UP_STEPS, AVERAGED = 30, 8
FEWEST_BATCH_TOKENS, STEPS_AN_EPOCH = 1024, 200


class ExactMatchesOnly(Controller):
    def decide(self, observation):
        return Decision(0)


def pipeline_with(store: Store, folder: Path, batch_size: int) -> TextPipeline:
    spec = dataclasses.replace(store.manifest.model, name=str(folder))
    host = TransformersHost(spec, device=store.device)
    return TextPipeline(store, host, ExactMatchesOnly(load_settings(store.path)), 1, batch_size)


def epochs(store: Store, rate: float, folder: Path) -> Iterator[float]:
    """AdamW at a constant rate. After each epoch, `folder` has the mean of the weights over its
    second half, which does what a decaying rate would. Yields the CPU seconds so far."""
    start, spec = time.process_time(), store.manifest.model
    host = TransformersHost(spec)
    (before, after, _), eos = host.prompt, host.tokenizer.target_vocabulary.eos
    examples = list(examples_from(store, host, None, store.manifest.segments))
    pairs = [([*before, *x.source, *after], [*x.target, eos]) for x in examples]
    torch.manual_seed(0)
    model = AutoModelForSeq2SeqLM.from_pretrained(spec.name).to(store.device).train()
    optimiser = torch.optim.AdamW(model.parameters(), rate, fused=True)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimiser, 0.05, total_iters=WARM_UP_STEPS)
    generator, seconds = random.Random(0), 0.0
    batch_tokens = max(FEWEST_BATCH_TOKENS, store.manifest.entries // STEPS_AN_EPOCH)
    while True:
        generator.shuffle(pairs)
        lengths = [max(map(len, pair)) for pair in pairs]
        batches = list(length_sorted_batches(lengths, max_tokens=batch_tokens))
        generator.shuffle(batches)
        mean = torch.optim.swa_utils.AveragedModel(model)
        for left, places in zip(range(len(batches))[::-1], batches, strict=True):
            sources, targets = zip(*(pairs[place] for place in places), strict=True)
            tensors = *padded(sources, host.pad), padded(targets, -100)[0]
            tokens, present, labels = (tensor.to(store.device) for tensor in tensors)
            is_quicker = store.device.type == "cuda" or has_bfloat16()
            with torch.autocast(store.device.type, torch.bfloat16, enabled=is_quicker):
                loss = model(tokens, present, labels=labels).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            warm_up.step()
            if left <= len(batches) // 2 and left % max(len(batches) // 2 // AVERAGED, 1) == 0:
                mean.update_parameters(model)
        seconds += time.process_time() - start
        mean.module.save_pretrained(folder)
        AutoTokenizer.from_pretrained(spec.name).save_pretrained(folder)
        yield seconds
        start = time.process_time()
