"""The gradients of a step, from each direction of an objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..data.dataset import Batch
from ..objectives.base import Crops, Network, Networks, Objective


class Gradients(NamedTuple):
    """What a step finds out from a batch."""

    metrics: Tensor
    metric_names: list[str]
    of_parameters: list[Tensor]  # in the order of the objective's parameters


class Differentiator:
    """Calls each network through `wrap(network)`, and each of the objective's passes through `compiled(function)`.

    At batch 1, one direction does not fill a GPU. With `side_by_side`, each gets a stream of its own.
    """

    def __init__(
        self,
        objective: Objective,
        wrap: Callable[[nn.Module], Network] = lambda network: network,
        compiled: Callable[[Network], Network] = lambda function: function,
        side_by_side: bool = False,
    ) -> None:
        self._objective = objective
        self._generators = {name: wrap(network) for name, network in objective.generators.items()}
        self._discriminators = {name: wrap(network) for name, network in objective.discriminators.items()}
        self._encode = compiled(objective.encode)
        self._generator_pass = compiled(objective.generator_pass)
        self._discriminator_pass = compiled(objective.discriminator_pass)
        self._streams = [torch.cuda.Stream() for _ in self._discriminators if side_by_side]

    def __call__(self, batch: Batch) -> Gradients:
        crops = self._encode(batch)
        if self._streams:
            results = self._side_by_side(crops)
        else:
            results = [self._direction(direction, crops) for direction in self._discriminators]
        of_generators, of_discriminators, metrics = zip(*results, strict=True)
        summed: Any = of_generators[0]
        for more in of_generators[1:]:
            summed = torch._foreach_add(summed, more)
        gradients = [
            # Fused Adam needs the parameter's layout.
            gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
            for parameter, gradient in zip(
                self._objective.parameters(), [*summed, *sum(of_discriminators, ())], strict=True
            )
        ]
        named = {name: value for part in metrics for name, value in part.items()}
        return Gradients(torch.stack([*named.values()]), [*named], gradients)

    def _side_by_side(self, crops: dict[str, Crops]) -> list[tuple[Batch, Batch, dict[str, Tensor]]]:
        main = torch.cuda.current_stream()
        results = []
        try:
            for stream, direction in zip(self._streams, self._discriminators, strict=True):
                stream.wait_stream(main)
                with torch.cuda.stream(stream):
                    results.append(self._direction(direction, crops))
        finally:
            for stream in self._streams[: len(results) + 1]:
                main.wait_stream(stream)
        return results

    def _direction(self, direction: str, crops: dict[str, Crops]) -> tuple[Batch, Batch, dict[str, Tensor]]:
        objective = self._objective
        source, target = direction[0], direction[-1]
        back = self._generators.get(f"{target}to{source}", self._generators[direction])
        networks = Networks(self._generators[direction], back, self._discriminators[direction])
        objective.discriminators.requires_grad_(False)  # or a compiled pass would compute their gradients too
        terms, real, fake, measures = self._generator_pass(direction, crops[source], crops[target], networks)
        objective.discriminators.requires_grad_(True)
        loss, logged = self._discriminator_pass(direction, real, fake.detach(), networks.discriminator)
        total = torch.stack([*terms.values()]).sum()
        return (
            torch.autograd.grad(total, [*objective.generators.parameters()], materialize_grads=True),
            torch.autograd.grad(loss, [*objective.discriminators[direction].parameters()]),
            {f"{direction}/{name}": value.detach() for name, value in (terms | logged | measures).items()},
        )
