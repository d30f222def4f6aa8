"""Many sequences through a transformer at once, as one tree of tokens.

Sequences that begin alike share those tokens' keys and values, so a round's common prompt is
computed and stored once. A step takes any number of tokens from each sequence, with no padding.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

STEP_TOKENS = 256  # bounds a step's memory, and how long a cancelled call goes on


@dataclass(eq=False)
class Branch:
    pending: list[int]
    """Tokens that the model has yet to read."""
    path: list[int] = field(default_factory=list)
    """The nodes of those that it has read."""


class TokenTree:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._cache = _Nodes()
        self._children: dict[tuple[int, int], int] = {}  # (parent node, token) -> node

    @property
    def size(self) -> int:
        return self._cache.size

    def prune_to(self, tokens: list[int]) -> None:
        """Keep only what is known of `tokens`. No branch may be in use."""
        path = [-1]
        for token in tokens:
            if (node := self._children.get((path[-1], token))) is None:
                break
            path.append(node)
        self._cache.keep(path[1:])
        self._children = {(i - 1, token): i for i, token in enumerate(tokens[: self.size])}

    def step(self, branches: list[Branch]) -> dict[Branch, Tensor]:
        """Read pending tokens. Gives the next token's logits `(vocabulary,)` where none is left."""
        start = self.size
        tokens: list[int] = []
        ancestors: list[list[int]] = []
        for branch in branches:
            read = 0
            for token in branch.pending:
                edge = (branch.path[-1] if branch.path else -1, token)
                node = self._children.get(edge)
                # Logits are not kept, so a branch cannot end on a node from an earlier step.
                if node is None or (node < start and read == len(branch.pending) - 1):
                    if len(tokens) == STEP_TOKENS:
                        break
                    node = start + len(tokens)
                    self._children.setdefault(edge, node)
                    tokens.append(token)
                    ancestors.append([*branch.path, node])
                branch.path.append(node)
                read += 1
            del branch.pending[:read]

        visible = torch.zeros(len(tokens), start + len(tokens), dtype=torch.bool)
        for row, nodes in zip(visible.numpy(), ancestors, strict=True):
            row[nodes] = True
        device = self._model.device
        mask = torch.zeros(visible.shape, dtype=self._model.dtype).masked_fill_(
            ~visible, -torch.inf
        )
        ready = [branch for branch in branches if not branch.pending]
        logits = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([[len(nodes) - 1 for nodes in ancestors]], device=device),
            attention_mask=mask[None, None].to(device),
            cache=self._cache,
            logits_to_keep=torch.tensor([b.path[-1] - start for b in ready] or [0], device=device),
        ).logits
        self._cache.size += len(tokens)
        return dict(zip(ready, logits[0].float().cpu(), strict=False))


class _Nodes(DynamicCache):
    """Keys and values `(2, 1, heads, nodes, width)` by layer, with room to append in place."""

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self._stored: dict[int, Tensor] = {}

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        batch, heads, added, width = key_states.shape
        end = self.size + added
        stored = self._stored.get(layer_idx)
        if stored is None or stored.shape[3] < end:
            grown = key_states.new_empty(2, batch, heads, end + 1024, width)
            if stored is not None:
                grown[..., : self.size, :] = stored[..., : self.size, :]
            stored = self._stored[layer_idx] = grown
        stored[0, ..., self.size : end, :] = key_states
        stored[1, ..., self.size : end, :] = value_states
        return stored[0, ..., :end, :], stored[1, ..., :end, :]

    def keep(self, nodes: list[int]) -> None:
        for stored in self._stored.values():
            stored[..., : len(nodes), :] = stored[..., nodes, :]
        self.size = len(nodes)
