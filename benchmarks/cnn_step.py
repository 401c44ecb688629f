"""One training step at the paper's size, against stock PyTorch: python -m benchmarks.cnn_step [cuda]

A step is the forward and backward passes, gradient clipping and fused Adam, for every contender alike.
"""

import sys

import numpy as np
import torch

from benchmarks.plain_cnn import PAPER_SHAPE, PlainCNN
from benchmarks.timing import paper_sized, seconds
from smartai.models.epochs.lightning import cpu_has_bfloat16
from smartai.models.networks.architectures import Network


def step_seconds(network, batches, device, autocast=False):
    network.to(device)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    targets = torch.zeros(64, 3, device=device)

    def steps():
        for batch in batches:
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                loss = torch.nn.functional.binary_cross_entropy_with_logits(network(batch), targets)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            loss.item()

    return seconds(steps, repeats=1) / len(batches)


def main(device):
    rng = np.random.default_rng(0)
    batches = [paper_sized(rng, 64) for _ in range(3)]
    ours = {"smartai, float32": step_seconds(Network(PAPER_SHAPE), batches * 3, device)}
    if device == "cuda" or cpu_has_bfloat16():
        network = Network(PAPER_SHAPE)
        network.encoder.table_dtype = torch.bfloat16
        ours["smartai, bfloat16 (default)"] = step_seconds(network, batches * 3, device, device == "cuda")
    print(ours, flush=True)
    padded = step_seconds(PlainCNN(64), batches, device)
    plain = {
        f"buckets of {bucket}, {'bfloat16' if low else 'float32'}": step_seconds(PlainCNN(bucket, low), batches, device)
        for bucket, low in ((1, False), (1, True), (4, True), (8, True))
    }
    for name, time in {"padded, float32": padded, **plain, **ours}.items():
        print(f"{name:30} {time:7.3f} s  {padded / time:5.1f}x padded  {min(plain.values()) / time:5.1f}x best plain")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cpu")
