"""Fréchet and kernel distances on DINOv2-small's features. They are not FID and KID, which use Inception's."""

import numpy as np
import torch
from tqdm import tqdm

from ..common.devices import choose_device
from ..common.errors import UserError
from ..images.image_set import ImageSet
from ..images.pixels import filled_image
from .bootstrap import Estimates, bootstrap
from .embedding import middle_square, some_of
from .spectrum import Values

try:
    from torchmetrics.image.fid import FrechetInceptionDistance
    from torchmetrics.image.kid import poly_mmd
    from transformers import Dinov2Model
except ImportError as error:
    raise UserError("--features needs more packages: pip install torchmetrics transformers") from error

SIDE, BATCH, MOST_IMAGES = 224, 16, 2000
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FeatureExtractor:
    """Gives a row of DINOv2's features for each image of a set. `weights` is a name on the hub, or a folder."""

    def __init__(self, weights: str) -> None:
        self.device = choose_device(None)
        try:
            self.model: torch.nn.Module = Dinov2Model.from_pretrained(weights)
        except (OSError, ValueError) as error:
            raise UserError(
                f"DINOv2 could not be loaded from {weights}; --features also takes a folder: {error}"
            ) from error
        self.model.to(self.device).eval()

    def __call__(self, images: ImageSet) -> Values:
        mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=self.device)[..., None, None]
        chosen, features = some_of(np.arange(len(images)), MOST_IMAGES), []
        for first in tqdm(range(0, len(chosen), BATCH), f"Features of {images.title}", leave=False, delay=1):
            grey = np.stack(
                [middle_square(filled_image(images[index]), SIDE) for index in chosen[first : first + BATCH]]
            )
            with torch.inference_mode():
                pixels = (torch.from_numpy(grey).to(self.device)[:, None] - mean) / deviation
                features.append(self.model(pixel_values=pixels).pooler_output.double().cpu().numpy())
        return np.concatenate(features)


class _AlreadyFeatures(torch.nn.Identity):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.num_features = count


def _distances(features: Values, real: Values) -> dict[str, float]:
    ours, theirs = torch.from_numpy(features), torch.from_numpy(real)
    frechet = FrechetInceptionDistance(feature=_AlreadyFeatures(real.shape[1]))
    frechet.update(theirs, real=True)
    frechet.update(ours, real=False)
    return {"frechet_dinov2": float(frechet.compute()), "kernel_dinov2": float(poly_mmd(theirs, ours))}


def feature_distances(features: Values, real: Values) -> Estimates:
    """Returns both distances between two sets of equally many rows."""
    return bootstrap(_distances, features, real, draws=50) if min(len(features), len(real)) > 1 else {}
