"""Times PyTorch on a Llama shape with random bf16 weights: the figures that the CUDA back end is compared with.

    python3 scripts/gpu/torch-baseline MODEL/config.json --json baseline.json
    python3 scripts/gpu/torch-baseline MODEL/config.json --sections decode --context 2048 --tune

ceilings   memory bandwidth, and the rate of one large product
products   cuBLAS on the four products of a layer, with weights that are never in the L2 cache
attention  causal attention on each back end of scaled_dot_product_attention (SDPA)
decode     a whole greedy step in the manner of gpt-fast: compiled, and replayed as one CUDA graph

It needs PyTorch alone and no network. With --device cpu and small sizes it runs the same code without graphs.
"""

import argparse
import json
import time
from pathlib import Path

import torch
from decoder import decode
from device import Device
from shape import Shape
from single_kernels import attention, ceilings, products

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
