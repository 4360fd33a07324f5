"""A network's thousands of small GPU launches, recorded once and replayed as one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from policies.geometry.blocks import DecoderBlock, EncoderBlock

_WARM_UPS = 3


def compile_blocks(model: nn.Module) -> None:
    """Blocks of one kind share their compiled code, so this takes far less time than compiling the whole."""
    for block in model.modules():
        if isinstance(block, EncoderBlock | DecoderBlock):
            block.compile(dynamic=False)


class Replayed:
    """`function` must not wait for the GPU. Every call has the first one's shapes, and overwrites the last's result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None

    @torch.inference_mode()
    def __call__(self, *arguments: Any) -> Any:
        self._graph = self._graph or self._record(arguments)
        for kept, given in zip(tree_leaves(self._inputs), tree_leaves(arguments), strict=True):
            kept.copy_(given)
        self._graph.replay()
        return self._outputs

    def _record(self, arguments: tuple[Any, ...]) -> torch.cuda.CUDAGraph:
        from torch._dynamo import config

        self._inputs, graph, aside = tree_map(Tensor.clone, arguments), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside), config.patch(suppress_errors=True):  # Without a C compiler, blocks stay eager.
            for _ in range(_WARM_UPS):
                self._function(*self._inputs)
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph):
            self._outputs = self._function(*self._inputs)
        return graph
