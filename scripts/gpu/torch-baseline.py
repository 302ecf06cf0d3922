#!/usr/bin/env python3
"""Times PyTorch on a Llama shape with random bf16 weights: the figures that the CUDA back end is compared with.

    python3 scripts/gpu/torch-baseline.py MODEL/config.json --json baseline.json
    python3 scripts/gpu/torch-baseline.py MODEL/config.json --sections decode --context 2048 --tune

ceilings   memory bandwidth, and the rate of one large product
products   cuBLAS on the four products of a layer, with weights that are never in the L2 cache
attention  causal attention on each back end of scaled_dot_product_attention (SDPA)
decode     a whole greedy step in the manner of gpt-fast: compiled, and replayed as one CUDA graph

It needs PyTorch alone and no network. With --device cpu and small sizes it runs the same code without graphs.
"""

import argparse
import json
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

SAMPLES = 5
SAMPLE_MS = 20
L2_MULTIPLE = 4
ATTENTION_HEADS, ATTENTION_KV_HEADS, ATTENTION_HEAD_SIZE = 32, 8, 128
BACK_ENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}

Row = dict[str, str | int | float | None]


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int

    @staticmethod
    def read(path: Path) -> "Shape":
        config = json.loads((path / "config.json" if path.is_dir() else path).read_bytes())
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        return Shape(
            layers=config["num_hidden_layers"],
            hidden=hidden,
            feed_forward=config["intermediate_size"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=config.get("head_dim") or hidden // heads,
            vocabulary=config["vocab_size"],
        )

    def products(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each weight of a layer."""
        return {
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_size, self.hidden),
            "out": (self.hidden, self.heads * self.head_size),
            "gate_up": (2 * self.feed_forward, self.hidden),
            "down": (self.hidden, self.feed_forward),
        }


class Device:
    """Makes tensors on one device, and times work there."""

    def __init__(self, name: str):
        self.name = name
        self.is_cuda = name == "cuda"

    def random(self, *sizes: int, deviation: float = 1.0) -> Tensor:
        # Zeros would draw less power, and so run at a higher clock than real data does.
        return torch.empty(sizes, dtype=torch.bfloat16, device=self.name).normal_(std=deviation)

    def weight(self, outputs: int, inputs: int) -> Tensor:
        return self.random(outputs, inputs, deviation=inputs**-0.5)

    def time_ms(self, work: Callable[[], object]) -> float:
        """The median time of one call. On a GPU the call is replayed from a graph, so Python costs nothing."""
        work()
        run = self._capture(work) if self.is_cuda else work
        self._elapsed_ms(run, 1)
        calls = math.ceil(SAMPLE_MS / self._elapsed_ms(run, 1))
        return statistics.median(self._elapsed_ms(run, calls) / calls for _ in range(SAMPLES))

    def try_time_ms(self, work: Callable[[], object]) -> float | None:
        """None where PyTorch has no kernel for the work, or no memory."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                work()
        except RuntimeError:
            return None
        return self.time_ms(work)

    def _capture(self, work: Callable[[], object]) -> Callable[[], None]:
        # Libraries set up their workspace for each stream, which they cannot do while it is captured.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        stream.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            work()
        return graph.replay

    def _elapsed_ms(self, run: Callable[[], object], calls: int) -> float:
        if self.is_cuda:
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        if self.is_cuda:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000


def tera_per_second(count: float, ms: float | None) -> float | None:
    return None if ms is None else count / ms / 1e9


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


SECTIONS = {section.__name__: section for section in (ceilings, products, attention, decode)}


def print_row(cells) -> None:
    texts = ["-" if cell is None else f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(texts[0].ljust(26) + "".join(f" {text:>15}" for text in texts[1:]), flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("config", type=Path, help="a Llama config.json, or its folder")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    add("--json", type=Path, help="written again after each row, so a run that is cut short keeps what it has")
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--streams", nargs="+", type=int, default=[1, 8, 32, 128], help="decode: batch sizes")
    add("--context", type=int, default=512, help="decode: tokens that each stream attends to (default: 512)")
    add("--tune", action="store_true", help="decode: tuned kernels for one row, as gpt-fast has; slow to compile")
    add("--eager", action="store_true", help="decode: do not compile, for a host without Triton or a C compiler")
    add("--rows", nargs="+", type=int, default=[1, 8, 32, 128, 512, 4096], help="products: rows of activations")
    add("--attention-tokens", type=int, default=8192)
    add("--copy-mib", type=int, default=2048)
    add("--product-size", type=int, default=8192, help="ceilings: the side of the large product")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")
    return options


@torch.no_grad()
def main() -> None:
    options = parse_options()
    device, shape = Device(options.device), Shape.read(options.config)
    name = torch.cuda.get_device_name() if device.is_cuda else "cpu"
    mode = "eager" if options.eager else "compiled and tuned" if options.tune else "compiled"
    results = {"device": name, "torch": torch.__version__, "shape": vars(shape), "decode mode": mode}
    print(f"{name}, PyTorch {torch.__version__}, decode {mode}, {shape}")
    torch.manual_seed(0)
    for section in options.sections:
        start, rows = time.perf_counter(), results.setdefault(section, [])
        print()
        for row in SECTIONS[section](device, shape, options):
            if not rows:
                print_row(row.keys())
            print_row(row.values())
            rows.append(row)
            if options.json:
                options.json.write_text(json.dumps(results, indent=2) + "\n")
        print(f"({section} took {time.perf_counter() - start:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
