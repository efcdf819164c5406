"""From 16-bit, signed or floating-point values to 8 bits.

Values are (H, W, 3) in the order red, green, blue, with NaN where there is no data. Ranges are (3, 2): for each band,
the values that become 0 and 255.
"""

import cv2
import numpy as np

from .decoding import Decoding
from .windows import Windowed, blocks_of, size_of

_SAMPLED = 1 << 21  # pixels with data that a range is taken from
_BLOCK = 256
_TAIL = 0.5  # per cent
_OTHER_UNITS = 12  # values this many times lower than the run's are in other units, such as 12 bits for 16
_FLAT = 4  # an image with fewer grey levels than this shows nothing


def sample_of(values: Windowed) -> np.ndarray:
    """(3, N) values from all over the image, after a 3×3 median, which removes hot pixels and dead lines."""
    width, height = size_of(values)
    blocks = blocks_of(width, height, _BLOCK if width * height > _SAMPLED else max(width, height))
    parts, count = [], 0
    for place in np.random.default_rng(0).permutation(len(blocks)):
        block = np.ascontiguousarray(values[blocks[place]], np.float32)
        whole = np.isfinite(block)
        if not whole.any():
            continue
        smooth = cv2.medianBlur(np.where(whole, block, 0), 3)
        if not whole.all():
            inner = cv2.erode(whole.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
            smooth = np.where(inner, smooth, np.nan) if inner.any() else block
        parts.append(smooth.reshape(-1, 3)[::3].copy())
        count += whole.any(2).sum()
        if count >= _SAMPLED:
            break
    return np.concatenate(parts).T if parts else np.zeros((3, 1), np.float32)


def _robust_range(values: np.ndarray) -> tuple[float, float]:
    """Nearly all values, and the rarer ones too while they are within that range's own width of it.

    Small objects are rare values: they must stand clear of the noise, but a glint must not darken the rest.
    """
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 0.0
    # Fill and saturation, where the file does not declare them, lie far from all that was measured.
    inner = values[(values > values.min()) & (values < values.max())]
    if inner.size > 0.01 * values.size:
        reach = 8 * (float(inner.max()) - float(inner.min()))
        for extreme in (values.min(), values.max()):
            is_fill = extreme in (0, 65535, 32767) or extreme <= -9999
            if is_fill and reach and not inner.min() - reach <= float(extreme) <= inner.max() + reach:
                values = values[values != extreme]
    low, high = np.percentile(values, [_TAIL, 100 - _TAIL]).tolist()
    least, most = float(values.min()), float(values.max())
    if low == high:
        return least, most
    return max(least, 2 * low - high), min(most, 2 * high - low)


def own_ranges(sample: np.ndarray, *, each_band: bool) -> np.ndarray:
    """One range for all bands keeps a photograph's colours. Bands that were chosen may each have their own unit."""
    ranges = np.array([_robust_range(band) for band in sample])
    shared = ranges[:, 0].min(), ranges[:, 1].max()
    ranges[(ranges[:, 0] == ranges[:, 1]) | (not each_band)] = shared
    return ranges


def ranges_for(values: Windowed, decoding: Decoding, *, unsigned_16: bool) -> np.ndarray:
    """The run's ranges, moved and widened just as far as it takes to hold this image's own.

    So a part of a scene looks as it does within the whole, an empty frame's noise is not blown up, and a thermal
    camera may drift.
    """
    sample = sample_of(values)
    own = own_ranges(sample, each_band=decoding.bands is not None)
    if unsigned_16 and own.max() > 0:
        measured = sample[np.isfinite(sample)].astype(np.uint16)
        if decoding.stretch == "depth":
            step = next(2 ** (bits - 8) for bits in (8, 12, 16) if measured.max() < 2**bits)
            if np.ptp(measured) >= _FLAT * step:
                return np.tile([0, 255 * step], (3, 1)) + (step - 1) / 2  # rounds as a shift does
        elif not (measured % 257).any():  # 8 bits, as an editor widens them
            return np.tile([0.0, 65535.0], (3, 1))
    if not isinstance(decoding.stretch, tuple) or 0 < _OTHER_UNITS * own.max() < np.max(decoding.stretch):
        # An image that is all one value becomes middle grey.
        return np.where(own[:, :1] < own[:, 1:], own, own + np.array([-1, 1]) * np.maximum(np.abs(own), 1))
    usual = np.array(decoding.stretch)
    width = np.maximum(np.ptp(usual, axis=1), np.ptp(own, axis=1))
    low = np.clip(usual[:, 0], own[:, 1] - width, own[:, 0])
    return np.column_stack([low, low + width])


def to_bgr8(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(H, W, 3) 8-bit BGR, black where there is no data."""
    bands = []
    for band, (low, high) in zip(np.moveaxis(values, 2, 0), ranges.tolist(), strict=True):
        above = np.subtract(band, low, dtype=np.float32)
        np.minimum(np.fmax(above, 0, out=above), high - low, out=above)
        bands.append(cv2.convertScaleAbs(above, alpha=255 / (high - low or 1)))
    return cv2.merge(bands[::-1])
