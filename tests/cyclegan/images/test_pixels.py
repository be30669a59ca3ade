import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cyclegan.images.pixels import filled_image, resized
from cyclegan.images.scene import _ends_of_medians

from ..helpers import noise

sides = st.integers(3, 20)


@given(sides, sides, st.integers(1, 9), st.integers(1, 20))
def test_shrinking_averages_over_areas(height, width, more, new_width):
    image = noise(height + more, width)
    fine = image.repeat(height, 0).repeat(new_width, 1).reshape(height, height + more, new_width, width)
    np.testing.assert_allclose(resized(image, height, new_width), fine.mean((1, 3)), rtol=1e-5)


@given(sides, sides, st.integers(0, 99))
def test_the_range_of_medians_is_scipys(height, width, seed):
    medians = ndimage.median_filter(noise(height, width, seed), 3)[1:-1, 1:-1]
    assert _ends_of_medians(noise(height, width, seed)) == (medians.min(), medians.max())


@given(sides, sides, st.integers(0, 99))
def test_filling_keeps_known_pixels_and_stays_among_them(height, width, seed):
    image = noise(height, width, seed, 300, 302, np.float32)
    holes = noise(height, width, seed + 1) < 200
    holes[0, 0] = False
    result = filled_image(np.where(holes, np.nan, image).astype(np.float32))
    assert np.array_equal(result[~holes], image[~holes])
    assert 300 <= result.min() <= result.max() <= 302
