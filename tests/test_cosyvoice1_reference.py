"""CosyVoice 1's language model, against its publisher's class."""

import pytest
import torch
from synthetic import read_case, synthetic_checkpoint

from ttsbook.models.cosyvoice.transformer_lm import TransformerLM
from ttsbook.sampling import Sampler

pytestmark = pytest.mark.slow
CASE, EXPECTED = read_case("cosyvoice1")


@pytest.fixture(scope="module")
def model():
    with synthetic_checkpoint("cosyvoice1") as folder:
        return TransformerLM.load(folder)


@pytest.mark.parametrize("run", CASE["runs"])
def test_logits_and_greedy_tokens(model, run):
    case = CASE["runs"][run]
    logits = []
    with model.head.register_forward_hook(lambda module, inputs, output: logits.append(output.clone())):
        tokens = model.generate(
            case.get("text", case["ids"]),
            EXPECTED["speaker"] if case["speaker"] else None,
            case["prompt_text"],
            case["prompt_tokens"],
            sampler=Sampler(temperature=0),
        )
    assert tokens == case["tokens"]
    found = torch.cat(logits)[: len(tokens), :: CASE["logit_stride"]]
    torch.testing.assert_close(found, EXPECTED[f"{run}.logits"], rtol=0, atol=CASE["tolerances"]["logits"])
