"""The section that times a whole step."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from device import BACK_ENDS, Device, Row, tera_per_second
from shape import Shape
from torch import Tensor
from torch.nn.attention import sdpa_kernel


class Layer(NamedTuple):
    attention_norm: Tensor
    mlp_norm: Tensor
    qkv: Tensor
    out: Tensor
    gate_up: Tensor
    down: Tensor


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * weight


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.float().chunk(2, dim=-1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), dim=-1).to(x.dtype)


def before_attention(x, pending, layer: Layer, keys, values, position, cos, sin) -> tuple[Tensor, Tensor]:
    """x is [streams, hidden] and the caches [streams, KV heads, context, head size]. Returns x and the queries.

    `pending` is the last layer's output. Adding it here lets the sum fuse with the norm.
    """
    x = x + pending
    kv_heads, head_size = keys.size(1), keys.size(3)
    qkv = F.linear(rms_norm(x, layer.attention_norm), layer.qkv).view(x.size(0), -1, 1, head_size)
    q, k, v = qkv.split((qkv.size(1) - 2 * kv_heads, kv_heads, kv_heads), dim=1)
    keys[:, :, position] = rotate(k, cos, sin)
    values[:, :, position] = v
    return x, rotate(q, cos, sin)


def after_attention(x: Tensor, attended: Tensor, layer: Layer) -> tuple[Tensor, Tensor]:
    x = x + F.linear(attended, layer.out)
    gate, up = F.linear(rms_norm(x, layer.mlp_norm), layer.gate_up).chunk(2, dim=-1)
    return x, F.linear(F.silu(gate) * up, layer.down)


def attend_grouped(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, keys, values, enable_gqa=True).flatten(1)


def attend_folded(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The heads of a group act as the query rows of one head, which reads its keys and values once."""
    folded = q.view(q.size(0), keys.size(1), -1, q.size(3))
    return F.scaled_dot_product_attention(folded, keys, values).flatten(1)


class Decoder:
    """A Llama whose every step is the last of a static cache of `context` tokens.

    Attention so needs no mask and reads nothing spare, which no real decoding loop in PyTorch could better. The two
    halves of a layer are compiled once and serve all layers. SDPA, which the compiler would only call, stands between.
    """

    def __init__(self, device: Device, shape: Shape, options: argparse.Namespace):
        self.device, self.shape, self.context = device, shape, options.context
        norm = partial(device.random, shape.hidden)
        self.layers = [
            Layer(norm(), norm(), **{name: device.weight(*sizes) for name, sizes in shape.products().items()})
            for _ in range(shape.layers)
        ]
        self.embedding, self.final_norm = device.random(shape.vocabulary, shape.hidden), norm()
        self.output = device.weight(shape.vocabulary, shape.hidden)
        self.position = torch.tensor([self.context - 1], device=device.name)
        # The base changes the values, and not the work.
        angles = self.position * 10_000 ** -(torch.arange(0, shape.head_size, 2, device=device.name) / shape.head_size)
        self.rotation = angles.cos(), angles.sin()
        tuning = {"coordinate_descent_tuning": options.tune}
        build = partial(torch.compile, fullgraph=True, options=tuning, disable=options.eager)
        self.before_attention, self.after_attention = build(before_attention), build(after_attention)

    def new_caches(self, streams: int) -> list[tuple[Tensor, Tensor]]:
        new = partial(self.device.random, streams, self.shape.kv_heads, self.context, self.shape.head_size)
        return [(new(), new()) for _ in self.layers]

    def logits(self, tokens: Tensor, caches: list[tuple[Tensor, Tensor]], attend: Callable) -> Tensor:
        x = F.embedding(tokens, self.embedding)
        pending = torch.zeros_like(x)
        for layer, (keys, values) in zip(self.layers, caches):
            x, q = self.before_attention(x, pending, layer, keys, values, self.position, *self.rotation)
            x, pending = self.after_attention(x, attend(q, keys, values), layer)
        return F.linear(F.rms_norm(x + pending, (self.shape.hidden,), self.final_norm, 1e-5), self.output)

    def fastest_attention(self, caches: list[tuple[Tensor, Tensor]]) -> tuple[str, Callable]:
        q = self.device.random(caches[0][0].size(0), self.shape.heads, 1, self.shape.head_size)

        def attend_in_each_layer(attend: Callable) -> None:
            for keys, values in caches:
                attend(q, keys, values)

        times = {}
        for name in ("cudnn", "flash", "efficient"):
            for attend in (attend_grouped, attend_folded):
                with sdpa_kernel(BACK_ENDS[name]):
                    times[name, attend] = self.device.try_time_ms(partial(attend_in_each_layer, attend))
        return min((choice for choice, ms in times.items() if ms is not None), key=times.get)

    def measure(self, streams: int) -> Row:
        caches = self.new_caches(streams)
        tokens = torch.randint(self.shape.vocabulary, (streams,), device=self.device.name)
        back_end, attend = self.fastest_attention(caches)
        with sdpa_kernel(BACK_ENDS[back_end]):
            ms = self.device.time_ms(lambda: torch.argmax(self.logits(tokens, caches, attend), dim=-1, out=tokens))
        read_bytes = self.output.nbytes + sum(tensor.nbytes for group in (*self.layers, *caches) for tensor in group)
        return {
            "streams": streams,
            "context": self.context,
            "attention": f"{back_end}, {attend.__name__.removeprefix('attend_')}",
            "step ms": ms,
            "tok/s": streams * 1000 / ms,
            "read TB/s": tera_per_second(read_bytes, ms),
        }


def decode(device: Device, shape: Shape, options: argparse.Namespace) -> Iterator[Row]:
    decoder = Decoder(device, shape, options)
    for streams in options.streams:
        yield decoder.measure(streams)
