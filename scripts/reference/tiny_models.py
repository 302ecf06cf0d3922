"""A tiny random checkpoint for each family. Between them they use every stored type and every kind of attention."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from tiny_tokenizers import byte_level, gemma, sentencepiece
from transformers import AutoConfig, AutoModelForCausalLM

CONTEXT = 1024
# Queries and keys are each this much larger than usual, so attention scores have a deviation near 3.
PEAK = 1.75


@dataclass
class Family:
    config: dict
    dtype: torch.dtype
    tokenizer: Callable
    template: str | None = None
    padding_ids: int = 0
    shard_size: str = "1GB"
    seed: int = 0


def shape(hidden, feed_forward, layers, heads, kv_heads, **rest):
    return dict(
        hidden_size=hidden,
        intermediate_size=feed_forward,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        max_position_embeddings=CONTEXT,
        **rest,
    )


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 96,
}

EXPERTS = {
    "num_experts": 5,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 27,
    "norm_topk_prob": True,
    "mlp_only_layers": [1],
}

GEMMA = {
    "sliding_window": 40,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "query_pre_attn_scalar": 40,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    },
    "eos_token_id": [1, 5],
}

FAMILIES = {
    "llama": Family(
        shape(
            84, 107, 2, 6, 2, rope_parameters=LLAMA3_ROPE, attention_bias=True, mlp_bias=True, tie_word_embeddings=True
        ),
        torch.bfloat16,
        partial(byte_level, adds_bos=True),
        template="llama",
    ),
    "mistral": Family(
        shape(72, 101, 2, 3, 1, sliding_window=37, rms_norm_eps=1e-5),
        torch.float16,
        sentencepiece,
        template="mistral",
        shard_size="100KB",
    ),
    "qwen2": Family(
        shape(60, 83, 3, 3, 3, use_sliding_window=True, sliding_window=50, max_window_layers=2, rope_theta=1e6),
        torch.bfloat16,
        partial(byte_level, nfc=True),
        template="qwen",
        padding_ids=23,
    ),
    "qwen3": Family(
        shape(52, 75, 2, 4, 2, head_dim=32, tie_word_embeddings=True, rope_theta=1e6),
        torch.bfloat16,
        partial(byte_level, nfc=True),
        template="qwen",
        padding_ids=7,
    ),
    "qwen3_moe": Family(
        shape(44, 59, 3, 4, 2, head_dim=16, rope_theta=1e6, **EXPERTS),
        torch.bfloat16,
        partial(byte_level, nfc=True),
        template="qwen",
        padding_ids=7,
        # With this seed no choice of experts in the passage is so close that the CPU's rounding could tip it.
        seed=149,
    ),
    "gemma3_text": Family(shape(52, 75, 3, 2, 1, head_dim=24, **GEMMA), torch.bfloat16, gemma),
    "gpt2": Family(
        {"n_embd": 36, "n_inner": 77, "n_layer": 2, "n_head": 2, "n_positions": CONTEXT}, torch.float32, byte_level
    ),
    "opt": Family(
        {
            "hidden_size": 40,
            "ffn_dim": 131,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "max_position_embeddings": CONTEXT,
        },
        torch.float16,
        partial(byte_level, adds_bos=True),
        padding_ids=7,
    ),
}


def write(name, folder, passage):
    family = FAMILIES[name]
    tokenizer = family.tokenizer(passage)
    if family.template:
        tokenizer.chat_template = (Path(__file__).parent / "templates" / f"{family.template}.jinja").read_text()
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model(name, vocab_size=len(tokenizer) + family.padding_ids, **ids | family.config)
    model = AutoModelForCausalLM.from_config(config)
    randomise(model, family.seed)
    if name == "gemma3_text":
        make_like_gemma(model)
    model.to(family.dtype).save_pretrained(folder, max_shard_size=family.shard_size)
    tokenizer.save_pretrained(folder)


@torch.no_grad()
def randomise(model, seed):
    """transformers starts norms at one, biases at zero and attention flat, all of which would hide faults."""
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in model.named_parameters():
        if name.endswith(".bias"):
            tensor.normal_(0, 0.3, generator=generator)
        elif tensor.dim() == 1:
            tensor.normal_(1, 0.2, generator=generator)
        else:
            inputs = tensor.shape[0 if ".c_" in name else -1]  # GPT-2's matrices are transposed
            tensor.normal_(0, inputs**-0.5, generator=generator)
        if name.endswith(("q_proj.weight", "k_proj.weight", "q_norm.weight", "k_norm.weight")):
            tensor *= PEAK
        elif name.endswith("c_attn.weight"):
            tensor[:, : 2 * tensor.shape[0]] *= PEAK


@torch.no_grad()
def make_like_gemma(model):
    """Its norms' weights are stored less one, and its activations pass 65,504, the greatest f16."""
    for name, tensor in model.named_parameters():
        if name.endswith("norm.weight"):
            tensor -= 1
        elif name.endswith(("v_proj.weight", "up_proj.weight")):
            tensor *= 2**17
