"""A direct path from the observation to the action, for a chain of like joints."""

from torch import Tensor, nn

REACH, HIDDEN = 4, 48
SCALE = 0.1


class Feedthrough(nn.Module):
    """Maps channels (batch, channels, joints) to an offset for each joint, from its neighbours.

    All joints share its weights, so what is learned at one holds at the others.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(channels * (2 * REACH + 1), HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, 1),
        )

    def forward(self, channels: Tensor) -> Tensor:
        windows = nn.functional.pad(channels, (REACH, REACH)).unfold(2, 2 * REACH + 1, 1)
        return SCALE * self.layers(windows.transpose(1, 2).flatten(2))[..., 0]
