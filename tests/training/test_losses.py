import pytest
import torch
from torch.nn.functional import softplus

from sonobundle.engines.losses import LesionLoss


@pytest.mark.parametrize(("has_lesion", "deciding"), [(False, 4.0), (True, 2.0)])
def test_the_peak_term_charges_a_tiny_false_alarm_or_a_missed_lesion_in_full(has_lesion, deciding):
    logits, target = torch.full((1, 1, 64, 64), -8.0), torch.zeros(1, 1, 64, 64)
    logits[..., 5, 5], logits[..., 40, 40] = 4, -2
    target[..., 35:45, 35:45] = has_lesion
    charged = LesionLoss(peak=1)(logits, target) - LesionLoss()(logits, target)
    assert charged.item() == pytest.approx(softplus(torch.tensor(deciding)).item(), abs=1e-4)
