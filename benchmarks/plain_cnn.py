"""The paper's CNN in stock PyTorch, as the peer of ours."""

import numpy as np
import torch
from torch import nn

from benchmarks.timing import PAPER_VOCABULARY
from smartai.models.networks.plan import Shape

PAPER_SHAPE = Shape("cnn", PAPER_VOCABULARY, 3, embedding=300, filters=1024, hidden=32, dropout=0.4)


class PlainCNN(nn.Module):
    """`bucket` sequences of similar length go through the convolution together, padded to their longest."""

    def __init__(self, bucket, bfloat16=False):
        super().__init__()
        self.bucket, self.bfloat16 = bucket, bfloat16
        self.embedding = nn.Embedding(PAPER_VOCABULARY, 300)
        self.convolution = nn.Conv1d(300, 1024, 3, padding=1)
        self.head = nn.Sequential(nn.Dropout(0.4), nn.Linear(1024, 32), nn.Linear(32, 3))

    def forward(self, batch):
        device = self.embedding.weight.device
        sequences = torch.from_numpy(batch.ids).to(device).split(batch.lengths.tolist())
        order, pooled = np.argsort(batch.lengths), []
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
            for start in range(0, len(order), self.bucket):
                padded = nn.utils.rnn.pad_sequence([sequences[i] for i in order[start : start + self.bucket]], True)
                pooled.append(self.convolution(self.embedding(padded).transpose(1, 2)).max(2).values.relu())
        return self.head(torch.cat(pooled).float()[np.argsort(order)])
