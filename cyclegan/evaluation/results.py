"""What an evaluation finds: each image's measures, and each set's."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..images.image_set import ImageSet
from .bootstrap import Estimates
from .spectrum import Values

REAL, SOURCE, BASELINE = YARDSTICKS = "real", "source", "closed-form baseline"


@dataclass
class MeasuredSet:
    """Each array has one row for each image, and NaN where an image has no such number."""

    images: ImageSet
    partners: dict[str, list[int]]  # each image's index in the source set and in the real set
    spectra: Values
    means: Values  # under the spectrum's window
    points: Values  # thumbnails, and then their principal components
    pixels: Values  # the means of equal parts of each image's sorted pixels
    levels: Values  # the means of 4 x 4 parts of each image
    patches: list[Values]  # the classifier's features, of some of the images
    columns: dict[str, Values]
    features: Values | None = None
    metrics: Estimates = dataclasses.field(default_factory=dict)

    @property
    def has_spectrum(self) -> Values:
        return np.isfinite(self.spectra[:, -1])

    @property
    def relative_spectra(self) -> Values:
        """Those of Eq. 11, which divides each image by its mean."""
        usable = self.has_spectrum & (self.means > 0)
        return np.asarray(self.spectra[usable] - 20 * np.log10(self.means[usable, None]))

    @property
    def left_out(self) -> list[str]:
        """The names of the images that have no spectrum."""
        return [self.images.names[index] for index in np.flatnonzero(~self.has_spectrum)]


@dataclass
class Evaluation:
    """The real set's own distances are those between two random halves of it, which is what chance alone gives."""

    sets: dict[str, MeasuredSet]  # the real one, the source and the baseline if there is a source, then the generated
    settings: dict[str, Any]
    assumes_polarity: bool  # whether the data allows that brighter in the source means hotter
    probes: list[dict[str, float]] = dataclasses.field(default_factory=list)  # a run's response to planted targets

    @property
    def generated(self) -> list[str]:
        return [name for name in self.sets if name not in YARDSTICKS]

    def to_files_units(self, values: Values) -> Values:
        """Converts intensities from the scale of 0 to 1 to the units of the real images' files."""
        domain = self.sets[REAL].images.domain
        return domain.low + 2 * domain.radius * values
