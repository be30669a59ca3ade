"""Declares each measure, by its name in metrics.json. The reports take their rows and titles from here."""

from typing import NamedTuple


class Measure(NamedTuple):
    """How a measure is shown and ranked."""

    title: str
    section: str  # of the report
    in_sweep: bool = False  # whether the sweep's table has it, beside those that decide its ranking
    more_is_better: bool = False


MEASURES = {
    "detector_accuracy": Measure("Real-or-generated classifier's accuracy", "texture"),
    "slope": Measure("Slope of the spectrum", "spectrum"),
    "departure_from_line": Measure("Departure from a straight line (dB)", "spectrum", in_sweep=True),
    "spectrum_distance": Measure("Spectrum distance (dB)", "spectrum"),
    "low_band_distance": Measure("Low-band distance (dB)", "spectrum"),
    "high_band_distance": Measure("High-band distance (dB)", "spectrum"),
    "high_band_excess": Measure("High-band power above real (dB)", "spectrum"),
    "histogram_distance": Measure("Histogram distance", "levels"),
    "level_slope": Measure("Slope of output level on input level", "levels", in_sweep=True),
    "brightness": Measure("Brightness", "levels", in_sweep=True),
    "contrast": Measure("Contrast", "levels", in_sweep=True),
    "vertical_trend": Measure("Top of the frame above the bottom", "levels"),
    "blank_share": Measure("Share of blank images", "levels"),
    "noise": Measure("Noise", "sensor"),
    "column_striping": Measure("Column striping", "sensor"),
    "row_striping": Measure("Row striping", "sensor"),
    "target_contrast": Measure("Contrast of small hot targets", "targets"),
    "targets_kept": Measure("Targets' contrast over the source's", "targets"),
    "targets_against_truth": Measure("Targets' contrast over the true one", "targets", in_sweep=True),
    "source_ssim": Measure("SSIM with the source", "structure"),
    "edge_agreement": Measure("Edge agreement", "structure", in_sweep=True, more_is_better=True),
    "correlation": Measure("Correlation with the source", "structure"),
    "inverted_share": Measure("Share of images inverted", "structure", in_sweep=True),
    "psnr": Measure("PSNR (dB)", "structure", more_is_better=True),
    "psnr_without_noise": Measure("PSNR with the noise off (dB)", "structure", more_is_better=True),
    "ssim": Measure("SSIM with the true image", "structure"),
    "mean_absolute_error": Measure("Mean absolute error", "structure"),
    "truth_correlation": Measure("Correlation with the true image", "structure", in_sweep=True),
    "cycle_ssim": Measure("SSIM of the cycle", "structure", in_sweep=True),
    "neighbour_accuracy": Measure("Nearest-neighbour accuracy", "mixing", in_sweep=True),
    "frechet_dinov2": Measure("Fréchet distance, DINOv2-small", "mixing"),
    "kernel_dinov2": Measure("Kernel distance, DINOv2-small", "mixing"),
}
DISTANCES = "detector_accuracy", "spectrum_distance", "histogram_distance"  # from real, by which sets are compared
