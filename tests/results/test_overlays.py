import numpy as np

from sonobundle.results.overlays import key_picture
from sonobundle.results.result import Result
from sonobundle.scans.scan import Box, Scan, ScanArea


def test_attention_tints_the_scan_where_the_network_looked_and_nothing_beside_it():
    footprint = np.ones((40, 60), bool)
    footprint[:10, :10] = False
    scan = Scan.from_array(np.full((60, 80), 100, np.uint8)).showing(ScanArea(Box(10, 10, 50, 70), None, footprint))
    picture = key_picture(Result(scan, attention=[np.array([[1.0, 1, 0, 0]] * 2)]))
    np.testing.assert_allclose(picture[40, 12], (178, 120, 50), atol=1)
    assert picture[40, 68].tolist() == [100] * 3
    assert not picture[:20, :20].any()


def test_even_attention_does_not_hide_the_scan():
    scan = Scan.from_array(np.full((60, 80), 100, np.uint8))
    assert (key_picture(Result(scan, attention=[np.ones((4, 4))])) == 100).all()
