import numpy as np
import pytest

from sonobundle.scans.scan import Box, Scan, ScanArea
from sonobundle.transforms.sampling import sampled_areas


@pytest.mark.parametrize(
    ("outlined", "taken"), [(None, [3, 10, 16]), ([], [3, 10, 16]), ([19], [19]), ([0, 1, 2, 7, 8, 9], [1, 7, 9])]
)
def test_frames_are_spread_over_those_with_an_outline_and_keep_their_own_masks(outlined, taken):
    numbered = np.broadcast_to(np.arange(20, dtype=np.uint8)[:, None, None], (20, 32, 32))
    scan, masks = Scan.from_array(numbered).showing(ScanArea(Box(0, 0, 32, 32))), np.zeros(numbered.shape, bool)
    for frame in outlined or ():
        masks[frame, frame, 0] = True
    samples = list(sampled_areas(scan, 3, None if outlined is None else masks))
    assert [pixels.max() for pixels, _ in samples] == taken
    np.testing.assert_array_equal([mask for _, mask in samples], masks[taken])
