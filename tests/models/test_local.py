"""The local provider, on the smallest real model."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.settings import Settings
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract
from rewardsmith.prompts.models.base import Interrupted, Message, Prompt, Request
from rewardsmith.prompts.models.local import engine, tree
from rewardsmith.prompts.models.local.int8 import int8_available, quantize
from rewardsmith.prompts.models.local.model import LocalModel
from rewardsmith.prompts.models.local.tree import Branch, TokenTree
from rewardsmith.prompts.small import small_prompt
from rewardsmith.workers.search.calls import SMALL_MODEL_NOTE
from tests.models.test_grammar import ARM, random_variables

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The robot moves its arm to the target, slows down as it arrives, and holds still there."
HELLO = Prompt("You tell stories.", [Message("user", "Tell a long story.")])


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Threads that share busy cores mostly wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def exact():
    return AutoModelForCausalLM.from_pretrained(TINY, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def tokens():
    return AutoTokenizer.from_pretrained(TINY).encode(TEXT)


@pytest.fixture
def model():
    return LocalModel(TINY, Settings())


def read(token_tree, *branches):
    logits = {}
    while unread := [branch for branch in branches if branch.pending]:
        logits |= token_tree.step(unread)
    return [logits[branch] for branch in branches]


def test_branches_share_their_prefix_and_get_the_plain_models_logits(exact, tokens, monkeypatch):
    def assert_plain(logits, sequence):
        plain = exact(torch.tensor([sequence])).logits[0, -1]
        torch.testing.assert_close(logits, plain, atol=2e-3, rtol=0)

    monkeypatch.setattr(tree, "STEP_TOKENS", 12)
    token_tree = TokenTree(exact)
    sequences = [tokens, [*tokens[:10], 500, 600], tokens]
    branches = [Branch(list(sequence)) for sequence in sequences]
    for logits, sequence in zip(read(token_tree, *branches), sequences, strict=True):
        assert_plain(logits, sequence)
    assert token_tree.size == len(tokens) + 2

    longer = [*sequences[1], 700]
    token_tree.prune_to(longer)
    assert token_tree.size == 12
    for sequence in (longer, tokens[:5]):
        assert_plain(*read(token_tree, Branch(list(sequence))), sequence)


@pytest.mark.skipif(not int8_available(), reason="this processor has no int8 kernels in torch")
def test_int8_keeps_the_models_predictions(exact, tokens):
    quantize(quantized := copy.deepcopy(exact))
    assert not any(isinstance(module, torch.nn.Linear) for module in quantized.modules())
    p, q = (m(torch.tensor([tokens])).logits[0].log_softmax(-1) for m in (exact, quantized))
    assert (p.exp() * (p - q)).sum(-1).mean() < 0.05


def test_a_round_of_rewards_runs_and_is_recorded(new_job):
    job = new_job({"allow": [TINY]}, model=f"local:{TINY}", budget={"usd": 0})
    calls = job.calls()
    prompt = small_prompt("Move the hand to the target.", ARM)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda slot: calls.ask(1, slot, "designer", prompt), range(2)))
    for reply in replies:
        total, _ = Reward(extract(reply.text).code)(random_variables(ARM), 0.02)
        assert (reply.ending, total.shape) == ("complete", (5,))
    assert job.row.output_tokens == sum(reply.usage.output_tokens for reply in replies) > 0
    assert job.row.notes == [SMALL_MODEL_NOTE]


def test_the_seed_decides_the_reply(model):
    # The first call reads the prompt, and the others find it read.
    _, *replies = [model.reply(Request(HELLO, seed=seed, max_tokens=8)) for seed in (0, 1, 2, 1)]
    assert replies[0] == replies[2] != replies[1]
    assert replies[0].ending == "truncated"


def test_a_reply_ends_with_its_code_block(model):
    question = Message("user", "Print 1 + 1 in Python, then explain the code at length.")
    prompt = Prompt("You teach Python.", [question], reply_start="```python\nprint(1 + 1")
    reply = model.reply(Request(prompt, max_tokens=40))
    assert reply.ending == "complete"
    assert reply.text.endswith("\n```")


def test_a_bad_or_cancelled_request_leaves_the_engine_working(model):
    with pytest.raises(Interrupted):
        model.reply(Request(HELLO, should_stop=lambda: True))
    with pytest.raises(ProviderError, match="does not fit"):
        model.reply(Request(replace(HELLO, system="word " * 9000)))
    with pytest.raises(ProviderError, match="bad grammar"):
        model.reply(Request(replace(HELLO, grammar="start: missing")))
    assert model.reply(Request(replace(HELLO, grammar='start: "Once"'))).text == "Once"


def test_idle_weights_are_freed(model, monkeypatch):
    monkeypatch.setattr(engine, "IDLE_SECONDS", 0)
    model.reply(Request(HELLO, max_tokens=1))
    for thread in threading.enumerate():
        if thread.name == f"local:{TINY}":
            thread.join(60)
    assert TINY not in engine._engines


def test_a_folder_without_a_model_fails_with_its_name(tmp_path):
    with pytest.raises(ProviderError, match="cannot find the model"):
        LocalModel(str(tmp_path), Settings())
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    with pytest.raises(ProviderError, match=tmp_path.name):
        LocalModel(str(tmp_path), Settings()).reply(Request(HELLO))
