"""Matrix products of many short rows."""

import torch
from torch import Tensor, nn

# oneDNN generates code for each new shape, which a smaller product does not repay.
_FEWEST_ROWS = 2048


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute torch's `linear`, as a 1x1 convolution where that is faster.

    A convolution runs in oneDNN, which on AMD processors is twice as fast as torch's usual MKL. Each row becomes a
    pixel of an image that is one pixel wide, and the row's numbers become the pixel's channels.
    """
    pixels = rows.reshape(1, -1, 1, rows.shape[-1])
    if rows.device.type != "cpu" or rows.dtype != torch.float32 or pixels.shape[1] < _FEWEST_ROWS:
        return nn.functional.linear(rows, weight, bias)
    channels_first = pixels.permute(0, 3, 1, 2)
    convolved = nn.functional.conv2d(channels_first, weight[:, :, None, None], bias)
    channels_last = convolved.permute(0, 2, 3, 1)
    return channels_last.reshape(*rows.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
