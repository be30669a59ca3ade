"""A fast and accurate multi-window SSIM loss for PyTorch."""

from .drop_in import FusedSSIMMap, fused_ssim, fused_ssim3d
from .functional import ms_ssim, ssim, ssim_map
from .module import WeightedMultiWindowSSIM
from .native import build_info

__all__ = [
    "FusedSSIMMap",
    "WeightedMultiWindowSSIM",
    "build_info",
    "fused_ssim",
    "fused_ssim3d",
    "ms_ssim",
    "ssim",
    "ssim_map",
]
