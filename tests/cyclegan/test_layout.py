"""The shape of the package."""

import re
import subprocess
import sys

from .helpers import ROOT

LAYERS = "common", "images", "model", "data", "objectives", "translation", "evaluation", "training", "study"


def test_imports_point_one_way():
    for index, layer in enumerate(LAYERS):
        for path in (ROOT / "cyclegan" / layer).glob("*.py"):
            assert set(re.findall(r"from \.\.(\w+)", path.read_text())) <= {"config", *LAYERS[:index]}, path


def test_help_imports_no_large_library():
    for name in "train", "train_paired", "translate", "evaluate", "sweep", "export":
        command = [sys.executable, "-X", "importtime", ROOT / f"cyclegan/{name}.py", "--help"]
        assert not re.search("numpy|torch", subprocess.run(command, capture_output=True, text=True, check=True).stderr)
