"""Tensors and timing."""

import math
import statistics
import time
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

SAMPLES = 5
SAMPLE_MS = 20
BACK_ENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}

Row = dict[str, str | int | float | None]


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
