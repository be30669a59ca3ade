"""Restores a photograph from a blurred and noisy copy, by descending the 11 + 22 loss against the original."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from skimage import data, io
from tqdm import trange

from fused_ssim import WeightedMultiWindowSSIM, ssim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("restored.png"), help="the picture to write")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    original = torch.from_numpy(data.astronaut()).permute(2, 0, 1).to(device) / 255
    damaged = (F.avg_pool2d(original, 15, 1, 7) + 0.2 * torch.randn_like(original)).clamp(0, 1)

    image = damaged.clone().requires_grad_()
    criterion = WeightedMultiWindowSSIM(padding="reflect")
    optimiser = torch.optim.Adam([image], lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, arguments.steps)
    for _ in (progress := trange(arguments.steps, desc=f"Restoring on {device}")):
        optimiser.zero_grad()
        loss = criterion(image, original)
        loss.backward()
        optimiser.step()
        schedule.step()
        image.detach().clamp_(0, 1)
        progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)

    picture = torch.cat([damaged, image.detach(), original], dim=2).permute(1, 2, 0)
    io.imsave(arguments.out, (255 * picture).round().byte().cpu().numpy())
    print(f"SSIM rose from {ssim(damaged, original):.3f} to {ssim(image, original):.3f}.")
    print(f"The damaged, restored and original images are side by side in {arguments.out}.")


if __name__ == "__main__":
    main()
