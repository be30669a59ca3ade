"""Keeps earlier images, so that a discriminator does not learn from the newest alone."""

import numpy as np
import torch
from torch import Tensor, nn

from ..common.devices import to_device

REPLAYS = 3  # earlier images for each new one


class ImagePool(nn.Module):
    """CycleGAN's pool. It fills up, and then swaps half of the new images for old ones.

    It holds `capacity` images of this (C, H, W) `shape`, and its work is the same in every step.
    """

    images: Tensor  # the pool, then a place for each image of the batch
    reads: Tensor  # which of those places the result comes from
    writes: Tensor  # and where the new images go

    def __init__(self, capacity: int, batch: int, shape: tuple[int, int, int], returned: int = 1) -> None:
        super().__init__()
        self.capacity, self.batch = capacity, batch
        self.register_buffer("images", torch.zeros(capacity + batch, *shape))
        self.register_buffer("reads", torch.zeros(returned * batch, dtype=torch.long), persistent=False)
        self.register_buffer("writes", torch.zeros(batch, dtype=torch.long), persistent=False)

    def _choose(self, step: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
        filled = min(step * self.batch, self.capacity)
        old = rng.permutation(filled).tolist()
        reads, writes = [], []
        for i in range(self.batch):
            has_room = filled + i < self.capacity
            reads.append(old.pop() if not has_room and old and rng.random() < 0.5 else self.capacity + i)
            writes.append(filled + i if has_room else reads[-1])
        return reads, writes

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        """Chooses the places that this step reads and writes."""
        for places, chosen in zip((self.reads, self.writes), self._choose(step, rng), strict=True):
            places.copy_(to_device(torch.tensor(chosen), places.device))

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        """Returns the real and the generated images from which the discriminator learns in this step."""
        return real, self.exchange(fake)

    def exchange(self, new: Tensor) -> Tensor:
        self.images[self.capacity :] = new
        chosen = self.images.index_select(0, self.reads)
        self.images.index_copy_(0, self.writes, new)
        return chosen


class Replay(ImagePool):
    """Returns each new image and REPLAYS of the last `capacity`, which steadies a discriminator at a small batch."""

    def __init__(self, capacity: int, batch: int, shape: tuple[int, int, int]) -> None:
        super().__init__(capacity, batch, shape, 1 + REPLAYS * (capacity > 0))

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        """A pair stays together, since both of its images have the same holes."""
        return self.exchange(torch.cat([real, fake], 1)).chunk(2, 1)

    def _choose(self, step: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
        seen, own = step * self.batch, [self.capacity + i for i in range(self.batch)]
        earlier = rng.choice(range(min(seen, self.capacity)) or own, len(self.reads) - self.batch).tolist()
        return own + earlier, [(seen + i) % self.capacity if i < self.capacity else own[i] for i in range(self.batch)]
