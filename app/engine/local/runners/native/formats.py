"""How the kernels want a weight stored. A format turns rows of floats into panels."""

from ctypes import CDLL, c_int64
from dataclasses import dataclass
from typing import Protocol

import torch


class WeightFormat(Protocol):
    @property
    def panel(self) -> int:
        """How many outputs of a weight lie side by side."""

    def pack(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """rows: [outputs, inputs] -> panels: [outputs / panel, ...], and each row's unit."""


@dataclass(frozen=True)
class Bfloat16:
    panel: int

    def pack(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return _panels(rows, self.panel), torch.ones(len(rows))


@dataclass(frozen=True)
class FixedPoint:
    """Rows of int16, of at most a given Euclidean length."""

    panel: int
    length: int

    def pack(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = rows.float()
        by_peak = rows.abs().amax(1).clamp(min=1e-30) / torch.iinfo(torch.int16).max
        units = torch.maximum(rows.norm(dim=1) / self.length, by_peak)
        return _panels(rows.div_(units[:, None]).round_().short(), self.panel), units


def format_of(kernels: CDLL) -> WeightFormat:
    panel, length = (c_int64.in_dll(kernels, name).value for name in ("panel", "row_length"))
    return FixedPoint(panel, length) if length else Bfloat16(panel)


def _panels(rows: torch.Tensor, panel: int) -> torch.Tensor:
    return torch.unflatten(rows.view(torch.int32), 0, (-1, panel)).mT
