"""Losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class LesionLoss(nn.Module):
    """Dice plus cross-entropy on each channel of (batch, scales, rows, columns) logits.

    Dice counts only images that hold a lesion: on the others it has no useful gradient.

    Args:
        presence: the weight of the presence head, whose logit is the last of several channels; 0 if there is none.
        cross_entropy: the weight of the pixels' cross-entropy.
        peak: the weight of the cross-entropy of one pixel: the lesion's surest, or a normal image's. It decides
            whether the image gets a mask, yet a small false alarm costs the other terms next to nothing.
    """

    def __init__(self, presence: float = 0.0, cross_entropy: float = 1.0, peak: float = 0.0) -> None:
        super().__init__()
        self.presence, self.cross_entropy, self.peak = presence, cross_entropy, peak

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        present = (target.amax((1, 2, 3)) > 0.5).float()
        loss = logits.new_zeros(())
        if self.presence and logits.size(1) > 1:
            loss = self.presence * functional.binary_cross_entropy_with_logits(logits[:, -1, 0, 0], present)
            logits = logits[:, :-1]
        if self.peak:
            beside = (target <= 0.5) & present.bool()[:, None, None, None]
            peaks = logits[:, :1].masked_fill(beside, -torch.inf).amax((1, 2, 3))
            loss = loss + self.peak * functional.binary_cross_entropy_with_logits(peaks, present)
        target, probability = target.expand_as(logits), logits.sigmoid()
        dice = (2 * (probability * target).sum((2, 3)) + 1) / ((probability + target).sum((2, 3)) + 1)
        loss = loss + ((1 - dice.mean(1)) * present).sum() / present.sum().clamp(min=1)
        return loss + self.cross_entropy * functional.binary_cross_entropy_with_logits(logits, target)


class ClassLoss(nn.Module):
    """Cross-entropy of (batch, classes) logits, with the lymph node paper's three weights.

    Args:
        samples: the training samples, whose labels give the classes' shares.
        balanced: weigh each class by the inverse of its share (alpha).
        gamma: above 0, focal loss: weigh by (1 - p) ** gamma.
        cost: the weight of samples that are misclassified at the moment.
        smoothing: label smoothing, which keeps one sure view or frame from outvoting the others.
    """

    alpha: Tensor

    def __init__(
        self,
        samples: Sequence[Mapping[str, Any]],
        balanced: bool = True,
        gamma: float = 0.0,
        cost: float = 1.0,
        smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        counts = torch.bincount(torch.tensor([sample["label"] for sample in samples])).float()
        self.register_buffer("alpha", counts.mean() / counts if balanced else torch.ones_like(counts))
        self.gamma, self.cost, self.smoothing = gamma, cost, smoothing

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        entropy = functional.cross_entropy(logits, label, reduction="none", label_smoothing=self.smoothing)
        focus = (1 - logits.softmax(1).gather(1, label[:, None])[:, 0]).clamp(min=1e-9) ** self.gamma
        cost = torch.where(logits.argmax(1) == label, 1.0, self.cost)
        return (self.alpha.to(logits.device)[label] * focus * cost * entropy).mean()
