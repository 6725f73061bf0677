"""Times hairpin and TRL on one GPU, in turns: python -m bench.peers.gpu [SHAPE]"""

import argparse
from statistics import median

from bench.peers.job import SHAPES, run_module, run_program

TRIES, LORA_RANK = 4, 16  # as in bench/gpu_rates.c


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", default=SHAPES / "qwen3-1.7b.json")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    times: dict[str, list[tuple[float, float]]] = {}
    for _ in range(options.rounds):
        own = run_program("gpu_rates", options.shape)["workloads"]
        request = {"shape": str(options.shape), "tries": TRIES, "lora_rank": LORA_RANK}
        peer = run_module("trl_rates", request | {"workloads": own})
        for name, theirs in peer["workloads"].items():
            times.setdefault(name, []).append((own[name]["seconds"], theirs["seconds"]))
    print(f"{peer['build']}\n\n| Work | hairpin, s | TRL, s | Ratio |\n| --- | --- | --- | --- |")
    for name, rounds in times.items():
        ours, trl = map(median, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.3f} | {trl:.3f} | {median(b / a for a, b in rounds):.2f} |")


if __name__ == "__main__":
    main()
