"""A fast and accurate multi-window SSIM loss for PyTorch."""

from .functional import fused_ssim, ssim, ssim_map
from .module import WeightedMultiWindowSSIM
from .multiscale import ms_ssim
from .native import build_info

__all__ = ["WeightedMultiWindowSSIM", "build_info", "fused_ssim", "ms_ssim", "ssim", "ssim_map"]
