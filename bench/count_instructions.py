"""Counts the instructions in the main loop of the CUDA kernels, which predicts their time. Needs no GPU.

pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm    # unless the CUDA toolkit has them
python bench/count_instructions.py [WINDOW_SIZE ...]
"""

import math
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "csrc"
PIXELS_PER_TURN = 8  # CHUNK
INSTRUCTION_BYTES = 16
RECIPROCALS = {"plain": 16, "general": 16, "masked": 36}  # in a turn
VARIANTS = "plain", "general", "masked"
WHEEL_PROGRAMS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")


def run(*command):
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:{WHEEL_PROGRAMS}"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment)


def compile_kernels(size, architecture):
    """The machine code and the registers of each kernel, by its mangled name."""
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernels.cu"), Path(folder, "kernels.cubin")
        source.write_text((SOURCE / "cuda/kernels.cu.in").read_text().replace("@SIZES@", f"SSIM_COMPILE({size})"))
        log = run(
            "nvcc",
            "-O3",
            "-std=c++17",
            f"-arch={architecture}",
            "-cubin",
            "-Xptxas=-v",
            "-I",
            SOURCE,
            source,
            "-o",
            binary,
        )
        listings = run("cuobjdump", "-sass", binary).stdout.split("Function : ")[1:]
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log.stderr, re.S))
    return {listing.split()[0]: (listing, registers[listing.split()[0]]) for listing in listings}


def jump_target(instruction):
    match = re.search(r"\bBRA\b.*0x([0-9a-f]+)", instruction)
    return int(match[1], 16) if match else None


def main_loop(listing):
    code = {int(at, 16): text for at, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]*);", listing)}
    jumps = [(jump_target(text), at) for at, text in code.items() if jump_target(text) is not None]
    first, last = max(jumps, key=lambda jump: jump[1] - jump[0])
    return {at: text for at, text in code.items() if first <= at <= last}


def shortest_turn(loop, reciprocals):
    """The instructions of the shortest turn that takes so many reciprocals, and so scores its windows."""
    left = {max(loop): [1] + [math.inf] * reciprocals}  # from each address, by the reciprocals that are still to come
    for at in sorted(loop, reverse=True)[1:]:
        target = jump_target(loop[at])
        always_jumps = re.fullmatch(r"BRA 0x\w+\s*", loop[at])
        following = [target] if always_jumps else [at + INSTRUCTION_BYTES, target]
        taken, onward = "MUFU.RCP" in loop[at], [left[address] for address in following if address in left]
        left[at] = [
            1 + min((counts[max(due - taken, 0)] for counts in onward), default=math.inf)
            for due in range(reciprocals + 1)
        ]
    return left[min(loop)][reciprocals]


if __name__ == "__main__":
    print("architecture  window  gradients  kernel   shortest turn  whole loop  registers  spills in the loop")
    for architecture in "sm_90", "sm_86":
        for size in sys.argv[1:] or ["11", "22"]:
            for name, (listing, registers) in sorted(compile_kernels(size, architecture).items()):
                gradients, variant = re.search(r"Li(\d)EL\w+VariantE(\d)", name).groups()
                loop = main_loop(listing)
                spills = sum(bool(re.search(r"\b(LDL|STL)\b", text)) for text in loop.values())
                turn, whole = (
                    shortest_turn(loop, RECIPROCALS[VARIANTS[int(variant)]]) / PIXELS_PER_TURN,
                    len(loop) / PIXELS_PER_TURN,
                )
                kind = VARIANTS[int(variant)]
                print(
                    f"{architecture:14}{size:8}{gradients:11}{kind:9}{turn:<15.1f}{whole:<12.1f}{registers:11}{spills}"
                )
