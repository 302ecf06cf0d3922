"""The sections that time one kernel each."""

import argparse
import math
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from device import BACK_ENDS, Device, Row, tera_per_second
from shape import Shape
from torch import Tensor
from torch.nn.attention import sdpa_kernel

L2_MULTIPLE = 4
ATTENTION_HEADS, ATTENTION_KV_HEADS, ATTENTION_HEAD_SIZE = 32, 8, 128


def ceilings(device: Device, _shape: Shape, options: argparse.Namespace) -> Iterator[Row]:
    source = device.random(options.copy_mib * 2**19)
    copy_ms = device.time_ms(partial(torch.empty_like(source).copy_, source))
    yield {"ceiling": "copy (read + write), TB/s", "value": tera_per_second(2 * source.nbytes, copy_ms)}
    read_ms = device.time_ms(source.view(torch.float32).max)
    yield {"ceiling": "read, TB/s", "value": tera_per_second(source.nbytes, read_ms)}

    size = options.product_size
    x, weight = device.random(size, size), device.weight(size, size)
    bf16_ms = device.time_ms(partial(F.linear, x, weight))
    yield {"ceiling": "bf16 product, TFLOP/s", "value": tera_per_second(2 * size**3, bf16_ms)}
    a, b = (device.random(size, size).to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device=device.name)
    fp8_ms = device.try_time_ms(partial(torch._scaled_mm, a, b.t(), one, one, out_dtype=torch.bfloat16))
    yield {"ceiling": "fp8 product, TFLOP/s", "value": tera_per_second(2 * size**3, fp8_ms)}


def multiply_by_each(x: Tensor, weights: list[Tensor], y: Tensor) -> None:
    for weight in weights:
        torch.mm(x, weight.t(), out=y)


def products(device: Device, shape: Shape, options: argparse.Namespace) -> Iterator[Row]:
    l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size if device.is_cuda else 0
    for name, (outputs, inputs) in shape.products().items():
        # At least a few, so that launching the graph is a small part of its time.
        copies = max(4, math.ceil(L2_MULTIPLE * l2_bytes / (2 * outputs * inputs)))
        weights = [device.weight(outputs, inputs) for _ in range(copies)]
        for rows in options.rows:
            x, y = device.random(rows, inputs), device.random(rows, outputs)
            ms = device.time_ms(partial(multiply_by_each, x, weights, y)) / copies
            yield {
                "product": name,
                "rows": rows,
                "outputs": outputs,
                "inputs": inputs,
                "microseconds": ms * 1000,
                "weight TB/s": tera_per_second(weights[0].nbytes, ms),
                "TFLOP/s": tera_per_second(2 * rows * outputs * inputs, ms),
            }


def attention(device: Device, _shape: Shape, options: argparse.Namespace) -> Iterator[Row]:
    tokens = options.attention_tokens
    q = device.random(1, ATTENTION_HEADS, tokens, ATTENTION_HEAD_SIZE)
    grouped = [device.random(1, ATTENTION_KV_HEADS, tokens, ATTENTION_HEAD_SIZE) for _ in range(2)]
    repeated = [kv.repeat_interleave(ATTENTION_HEADS // ATTENTION_KV_HEADS, dim=1) for kv in grouped]
    # Two products, of which the causal half is counted, as FlashAttention's benchmarks do.
    operations = 2 * tokens**2 * ATTENTION_HEADS * ATTENTION_HEAD_SIZE
    attend = partial(F.scaled_dot_product_attention, q, is_causal=True)
    for name, back_end in BACK_ENDS.items():
        with sdpa_kernel(back_end):
            kv_heads, ms = ATTENTION_KV_HEADS, device.try_time_ms(partial(attend, *grouped, enable_gqa=True))
            if ms is None:
                kv_heads, ms = ATTENTION_HEADS, device.try_time_ms(partial(attend, *repeated))
        rate = tera_per_second(operations, ms)
        yield {"back end": name, "tokens": tokens, "KV heads": kv_heads, "ms": ms, "TFLOP/s": rate}
