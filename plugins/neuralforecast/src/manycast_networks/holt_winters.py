"""Holt-Winters smoothing without a trend, in torch, so that a network can learn its rates."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

_LONGEST_BLOCK = 48


def initial_seasons(target: Tensor, periods: Sequence[int]) -> list[Tensor]:
    """Each season's mean pattern in a (window, time) target less its drift, as (window, period).

    `periods` ascend, and each pattern is found in what the shorter ones leave.
    """
    length, patterns = target.shape[1], []
    time = torch.arange(length, device=target.device)
    if periods and (first := periods[0]) < length:
        drift = (target[:, first:] - target[:, :-first]).mean(dim=1, keepdim=True) / first
        target = target - drift * time
    for period in periods:
        whole_cycles = pad(target, (0, -length % period), value=torch.nan)
        pattern = whole_cycles.unflatten(1, (-1, period)).nanmean(dim=1)
        patterns.append(pattern - pattern.mean(dim=1, keepdim=True))
        target = target - patterns[-1][:, time % period]
    return patterns


def smooth(target: Tensor, logits: Tensor, initial: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Return the levels as (window, time), and each season's terms as (window, time + period).

    `logits` are those of the rates, as (window, 1 + season): alpha, then a gamma for each season.
    `initial` holds each season's first cycle. With one season of period m:

        level[t]      = alpha * (target[t] - season[t]) + (1 - alpha) * level[t - 1]
        season[t + m] = gamma * (target[t] - level[t])  + (1 - gamma) * season[t]
    """
    # A season's terms are settled a cycle ahead, so a block of levels is one matrix product.
    size = min([_LONGEST_BLOCK, *(pattern.shape[1] for pattern in initial)])
    rates, log_decay = logits.sigmoid(), logsigmoid(-logits[:, :1])
    position = torch.arange(size, device=target.device)
    age = (position[:, None] - position).clamp(min=0)
    weights = rates[:, :1, None] * (log_decay[..., None] * age).exp().tril()
    carried = (log_decay * (position + 1)).exp()

    seasons = list(initial)
    level = target[:, :1] - sum(pattern[:, :1] for pattern in initial)
    levels = []
    for start in range(0, target.shape[1], size):
        block = target[:, start : start + size]
        count = block.shape[1]
        terms = [season[:, start : start + count] for season in seasons]
        adjusted = block - sum(terms)
        level = carried[:, :count] * level[:, -1:]
        level = level + (weights[:, :count, :count] * adjusted[:, None]).sum(dim=-1)
        levels.append(level)
        for index, term in enumerate(terms):
            updated = term + rates[:, index + 1, None] * (adjusted - level)
            seasons[index] = torch.cat([seasons[index], updated], dim=1)
    return torch.cat(levels, dim=1), seasons
