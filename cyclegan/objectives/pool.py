"""Earlier outputs of a generator, so that its discriminator does not forget them."""

import numpy as np
import torch
from torch import Tensor, nn

from ..common.devices import to_device


class ImagePool(nn.Module):
    """It fills up, and then swaps half of the new images for old ones. Its work is the same in every step."""

    images: Tensor  # the pool, then a place for each image of the batch
    slots: Tensor  # where each image's stand-in is read from, and where the image is written

    def __init__(self, capacity: int, batch: int, size: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.register_buffer("images", torch.zeros(capacity + batch, 1, size, size))
        self.register_buffer("slots", torch.zeros(2, batch, dtype=torch.long), persistent=False)

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        batch = self.slots.shape[1]
        filled = min(step * batch, self.capacity)
        old = list(rng.permutation(filled))
        slots = []
        for i in range(batch):
            own = self.capacity + i
            if filled + i < self.capacity:
                slots.append((own, filled + i))
            else:
                slots.append((old.pop(),) * 2 if old and rng.random() < 0.5 else (own, own))
        self.slots.copy_(to_device(torch.tensor(slots).T, self.slots.device))

    def forward(self, new: Tensor) -> Tensor:
        self.images[self.capacity :] = new
        chosen = self.images.index_select(0, self.slots[0])
        self.images.index_copy_(0, self.slots[1], new)
        return chosen
