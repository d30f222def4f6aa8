"""Sampling a batch of replies, which each join and leave when they are ready."""

import re
from dataclasses import dataclass, field
from typing import Any

import llguidance
import llguidance.hf
import torch
from torch import Tensor
from transformers import PreTrainedModel

from rewardsmith.core.errors import ProviderError
from rewardsmith.prompts.models.base import Ending, Prompt, Reply, Usage
from rewardsmith.prompts.models.local.order import Order
from rewardsmith.prompts.models.local.tree import Branch, TokenTree

TEMPERATURE = 0.8
MIN_P = 0.05  # tokens below this share of the likeliest one's probability are never drawn
MOST_DRAFTS = 16
MOST_NODES = 3000  # past it, new orders wait until the batch has emptied and the tree is pruned

_CLOSED_FENCE = re.compile(r"```.*\n(?s:.*)\n```")


@dataclass(eq=False)
class _Draft:
    order: Order
    branch: Branch
    prompt_tokens: int
    random: torch.Generator
    grammar: llguidance.LLMatcher | None
    written: list[int] = field(default_factory=list)


class Writer:
    def __init__(self, model: PreTrainedModel, tokenizer: Any) -> None:
        self._tree = TokenTree(model)
        self._tokenizer = tokenizer
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, n_vocab=model.config.vocab_size)
        self._drafts: list[_Draft] = []

    @property
    def idle(self) -> bool:
        return not self._drafts

    @property
    def has_room(self) -> bool:
        return self.idle or (len(self._drafts) < MOST_DRAFTS and self._tree.size < MOST_NODES)

    @torch.inference_mode()
    def add(self, order: Order) -> None:
        prompt = order.request.prompt
        tokens = self._encode(prompt)
        if len(tokens) >= order.context_tokens:
            raise ProviderError(
                f"a prompt of {len(tokens):,} tokens does not fit the local model's "
                f"{order.context_tokens:,}; shorten the task or use a larger model"
            )
        grammar = None
        if prompt.grammar:
            grammar = llguidance.LLMatcher(self._vocabulary, prompt.grammar, log_level=0)
            if grammar.is_error():
                raise ProviderError(f"bad grammar: {' '.join(grammar.get_error().split())[:200]}")
        if self.idle:
            self._tree.prune_to(tokens)
        random = torch.Generator().manual_seed(order.request.seed)
        self._drafts.append(_Draft(order, Branch(tokens), len(tokens), random, grammar))

    @torch.inference_mode()
    def step(self) -> None:
        """Advance every draft, and hand over each that ends."""
        self._drafts = [draft for draft in self._drafts if not draft.order.abandoned]
        if self.idle:
            return
        logits = self._tree.step([draft.branch for draft in self._drafts])
        for draft in [draft for draft in self._drafts if draft.branch in logits]:
            if ending := self._extend(draft, logits[draft.branch]):
                draft.order.reply.set_result(self._reply(draft, ending))
                self._drafts.remove(draft)

    def _encode(self, prompt: Prompt) -> list[int]:
        turns = [("system", prompt.system), *((m.role, m.content) for m in prompt.messages)]
        chat = []
        for role, content in turns:
            # A task that quotes the end-of-turn marker must not end the turn.
            for marker in self._tokenizer.all_special_tokens:
                content = content.replace(marker, f"{marker[0]} {marker[1:]}")
            chat.append({"role": role, "content": content})
        text = self._tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return list(self._tokenizer.encode(text + prompt.reply_start, add_special_tokens=False))

    def _extend(self, draft: _Draft, logits: Tensor) -> Ending | None:
        """Draw a token from `logits (vocabulary,)`. Gives the ending, if the reply has one now."""
        grammar = draft.grammar
        if grammar:
            allowed = torch.frombuffer(bytearray(grammar.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        odds = ((logits - logits.max()) / TEMPERATURE).exp()
        tokens = [int(torch.multinomial(odds * (odds >= MIN_P), 1, generator=draft.random))]
        if tokens[0] in self._ends:
            return "complete"
        if grammar:
            # Text that the grammar leaves no choice about is read in the same step.
            grammar.consume_tokens(tokens)
            forced = grammar.compute_ff_tokens()
            grammar.consume_tokens(forced)
            tokens += forced
        draft.written += tokens
        draft.branch.pending += tokens

        if grammar and grammar.is_stopped():
            return "truncated" if grammar.is_error() else "complete"
        if not grammar and draft.order.ends_with_code and _CLOSED_FENCE.search(self._text(draft)):
            return "complete"
        room = min(draft.order.max_tokens, draft.order.context_tokens - draft.prompt_tokens)
        return "truncated" if len(draft.written) >= room else None

    def _text(self, draft: _Draft) -> str:
        written = self._tokenizer.decode(
            draft.written, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return f"{draft.order.request.prompt.reply_start}{written}"

    def _reply(self, draft: _Draft, ending: Ending) -> Reply:
        usage = Usage(input_tokens=draft.prompt_tokens, output_tokens=len(draft.written))
        return Reply(draft.order.request.prompt.tidy(self._text(draft)), ending, usage)
