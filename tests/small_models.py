"""Language models and tokenizers that are made on the spot."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

CONTROLS = ["<|im_end|>", "<|listen|>", "<|chunk_eos|>", "<|turn_eos|>", "<|tts_bos|>", "<unit>"]


def small_lm(kind="llama", dtype=torch.float32, **settings):
    sizes = dict(hidden_size=64, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4, vocab_size=270)
    sizes |= dict(num_key_value_heads=4, pad_token_id=0, bos_token_id=0, eos_token_id=0, initializer_range=0.2)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | settings), dtype=dtype)
    return model.eval().requires_grad_(False)


def byte_tokenizer():
    """One token for each byte, one for a curly quote, and the controls, of which only the first is flagged special."""
    vocabulary = {symbol: i for i, symbol in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), "âĢ", "âĢľ"])}
    core = Tokenizer(models.BPE(vocabulary, [("â", "Ģ"), ("âĢ", "ľ")]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token=CONTROLS[0])
    tokenizer.add_tokens(CONTROLS[1:])
    return tokenizer


def piece_tokenizer():
    """In Llama 2's manner: a leading space is dropped, and unknown characters fall back on bytes."""
    symbols = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", ":", "▁a"]
    core = Tokenizer(models.BPE({s: i for i, s in enumerate(symbols)}, [("▁", "a")], byte_fallback=True))
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    core.decoder = decoders.Sequence(steps)
    return PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>", eos_token="</s>")
