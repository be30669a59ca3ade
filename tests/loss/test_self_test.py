"""python -m fused_ssim"""

import math
import subprocess
import sys

import pytest
import torch

from fused_ssim import __main__ as self_test
from fused_ssim import native


def test_it_passes_on_every_device():
    result = subprocess.run([sys.executable, "-m", "fused_ssim"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("agree with the reference") == 1 + torch.cuda.device_count()
    assert " ms for a 1080p" in result.stdout


@pytest.mark.parametrize("factor", [1.01, math.nan])
@pytest.mark.parametrize(("place", "word"), [(0, "value"), (1, "gradient"), (2, "gradient")])
def test_it_names_a_wrong_kernel(monkeypatch, capsys, place, word, factor):
    run = native.run

    def wrong_under_a_mask(x, y, mask, *rest):
        results = enumerate(run(x, y, mask, *rest))
        return [part * factor if i == place and mask is not None and part is not None else part for i, part in results]

    monkeypatch.setattr(native, "run", wrong_under_a_mask)
    monkeypatch.setattr(native, "MAX_UNROLLED_WINDOW", 11)
    assert self_test.main() == 1
    said = capsys.readouterr().out
    assert f"cpu: FAILED with window 3 with a mask: its {word} is off" in said
    assert "reflection" not in said
