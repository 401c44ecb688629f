"""Matrix products of many short rows."""

import torch
from torch import Tensor, nn

# oneDNN generates code for each new shape, which a smaller product does not repay.
_FEWEST_ROWS = 2048


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As a 1x1 convolution it runs in oneDNN, which on AMD processors is twice as fast as torch's usual MKL."""
    flat = rows.reshape(1, -1, 1, rows.shape[-1])
    if rows.device.type != "cpu" or rows.dtype != torch.float32 or flat.shape[1] < _FEWEST_ROWS:
        return nn.functional.linear(rows, weight, bias)
    image = nn.functional.conv2d(flat.permute(0, 3, 1, 2), weight[:, :, None, None], bias)
    return image.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
