import pickle

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_image
from sklearn.svm import SVC

from hotprop.encoding.images import ImageEncoding
from hotprop.errors import DataError, ShapeError

DIGITS = load_digits()
TRAIN, TEST = DIGITS.images[:1500], DIGITS.images[1500:]
SYMBOLS = [
    [(0, 0), (0, 1), (0.7, 1)],
    [(0, 0), (0.7, 0), (0.2, 1)],
    [(0, 0), (0.7, 0), (0, 1), (0.7, 1)],
    [(0, 0), (0.7, 0), (0.7, 1), (0, 1), (0, 0)],
]


def noise(shape, deviation):
    return np.random.default_rng(0).normal(0, deviation, shape)


@pytest.fixture(scope="module")
def encoding():
    return ImageEncoding.fit(TRAIN)


@pytest.fixture(scope="module")
def accuracy(encoding):
    classifier = SVC().fit(encoding.transform(TRAIN).rows, DIGITS.target[:1500])

    def score(images):
        rows, blank = encoding.transform(images)
        assert not blank.any()
        return classifier.score(rows, DIGITS.target[1500:])

    return score


def on_transparent(ink):
    return [
        Image.fromarray(np.dstack([np.full((8, 8), ink), digit * 15.9]).astype(np.uint8)) for digit in TEST
    ]


CHANGES = {
    "dark ink on a light page": 16 - TEST,
    "grey paper": 11 - 0.6 * TEST,
    "noisy grey paper": 12 - 0.6 * TEST + noise(TEST.shape, 0.3),
    "bytes": (255 - 15.9 * TEST).astype(np.uint8),
    "fractions": TEST / 16,
    "flat rows": TEST.reshape(-1, 64),
    "shifted right": ndimage.shift(TEST, (0, 0, 1), order=0),
    "shifted left": ndimage.shift(TEST, (0, 0, -1), order=0),
    "off-centre on a larger page": np.pad(TEST, [(0, 0), (3, 9), (12, 2)]),
    "enlarged to fill the picture": np.kron(16 - TEST, np.ones((1, 6, 6))),
    "dark on transparent": on_transparent(0),
    "light on transparent": on_transparent(255),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_digits_are_read_about_as_well_as_clean_ones(accuracy, change):
    assert accuracy(CHANGES[change]) >= accuracy(TEST) - 0.05


@pytest.mark.parametrize("down", [-1, 1])
def test_digits_that_lost_a_row_to_a_shift_are_mostly_read(accuracy, down):
    assert accuracy(ndimage.shift(TEST, (0, down, 0), order=0)) > 0.85


def test_digits_in_the_training_form_are_left_alone(encoding):
    digits = TEST.astype(np.float32)
    assert (encoding.transform(digits).rows == TEST.reshape(-1, 64)).all(axis=1).mean() > 0.97
    np.testing.assert_array_equal(digits, TEST)


@pytest.mark.parametrize("shape", [(8, 8), (28, 28), (300, 400)])
def test_blank_pages_are_reported(encoding, shape):
    shaded = np.linspace(140, 200, shape[1]) + np.zeros(shape)
    pages = [np.zeros(shape), np.full(shape, 255), shaded, shaded + noise(shape, 6)]
    assert encoding.transform(np.array(pages, np.uint8)).blank.all()
    assert encoding.transform(Image.new("RGBA", shape)).blank.all()


def photographed(symbol, rng, ruled=False):
    """A symbol of any size and colour, anywhere on shaded, noisy paper with a speck."""
    page = Image.new("RGB", tuple(rng.integers(140, 200, 2)), (230, 225, 210))
    pen = ImageDraw.Draw(page)
    for y in range(5, 200, 25) if ruled else []:
        pen.line([(0, y), (200, y + 6)], (175, 190, 210))
    size = rng.uniform(40, 90)
    corners = (np.array(SYMBOLS[symbol]) + rng.normal(0, 0.02, (1, 2))) * size + rng.uniform(
        12, 125 - size, 2
    )
    pen.line(list(map(tuple, corners)), tuple(rng.integers(0, 90, 3)), int(rng.integers(2, 5)))
    pen.circle((135, 4), 1, "black")
    light = np.linspace(0.7, 1, page.width)[:, None]
    return (np.asarray(page) * light + rng.normal(0, 3, (page.height, page.width, 1))).astype(np.uint8)


def test_photographs_of_symbols_are_learned_from_files(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(24) % len(SYMBOLS)
    paths = [tmp_path / f"{number}.jpg" for number in range(len(labels))]
    for path, label in zip(paths, labels, strict=True):
        Image.fromarray(photographed(label, rng)).save(path)
    encoding = ImageEncoding.fit(paths, labels)
    classifier = SVC().fit(encoding.transform(paths).rows, labels)
    for ruled in (False, True):
        rows = encoding.transform([photographed(label, rng, ruled) for label in labels]).rows
        assert classifier.score(rows, labels) == 1


def test_a_sheet_on_a_dark_table_is_not_taken_for_the_glyph(encoding):
    sheet = photographed(2, np.random.default_rng(1))
    on_table = np.pad(sheet, [(30, 20), (40, 25), (0, 0)], constant_values=60)
    alone, placed = encoding.transform([sheet, on_table]).rows
    assert np.corrcoef(alone, placed)[0, 1] > 0.9


def test_position_is_kept_when_it_is_what_the_labels_tell():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    bars = np.zeros((60, 20, 20), np.uint8)
    for bar, label in zip(bars, labels, strict=True):
        bar[3:17, 12 * label + rng.integers(1, 7)] = 255
    rows = ImageEncoding.fit(bars, labels).transform(bars).rows
    assert np.shares_memory(rows, bars)


def test_solid_shapes_are_not_taken_for_glyphs():
    discs = (np.hypot(*np.ogrid[-14:14, -14:14]) < 12) * np.linspace(0.6, 1, 50)[:, None, None]
    assert ImageEncoding.fit(discs, np.arange(50) % 2).glyphs is None


def test_speckle_is_not_taken_for_glyphs():
    assert ImageEncoding.fit(noise((30, 100, 90), 1) > 1.3, np.arange(30) % 3).glyphs is None


def test_natural_photographs_are_only_resized():
    scenes = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    crops = np.array(
        [scene[y : y + 90, x : x + 120] for scene in scenes for y in (0, 150, 300) for x in (0, 250, 500)]
    )
    encoding = ImageEncoding.fit(crops, np.arange(18) // 9)
    height, width, channels = encoding.shape
    assert channels == 3 and 3000 < height * width * channels <= 4096
    expected = [Image.fromarray(crop).resize((width, height), Image.Resampling.BOX) for crop in crops]
    np.testing.assert_allclose(encoding.transform(crops).rows, np.reshape(expected, (18, -1)), atol=1)


@pytest.mark.parametrize(
    "convert",
    [lambda x: x / 16, lambda x: (x - 5) / 6, lambda x: 16 - x, lambda x: (x * 15.9).astype(np.uint8)],
    ids=["fractions", "standardised", "dark ink", "bytes"],
)
def test_pictures_arrive_in_the_training_range(convert):
    images = convert(TRAIN)
    encoding = ImageEncoding.fit(images)
    rows = encoding.transform(Image.fromarray((255 - TRAIN[0] * 15.9).astype(np.uint8))).rows
    assert rows.dtype == (np.uint8 if images.dtype == np.uint8 else np.float32)
    np.testing.assert_allclose(rows[0] * encoding.scale, images[0].ravel() * encoding.scale, atol=0.2)
    assert np.ptp(images * encoding.scale) == pytest.approx(1, abs=0.01)


def test_survives_json_and_pickle(encoding):
    assert msgspec.json.decode(msgspec.json.encode(encoding), type=ImageEncoding) == encoding
    assert pickle.loads(pickle.dumps(encoding)) == encoding


def test_preview_shows_the_rows(encoding):
    shown = encoding.preview(TEST[0].ravel()).convert("L").resize((10, 10), Image.Resampling.NEAREST)
    np.testing.assert_allclose(np.asarray(shown)[1:-1, 1:-1], TEST[0] * 255 / 16, atol=1)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_an_unusable_pixel_is_located(encoding, value):
    images = TEST.copy()
    images[7, 2, 3] = value
    for use in (ImageEncoding.fit, encoding.transform):
        with pytest.raises(DataError, match=r"Image 7 .* \(2, 3\)"):
            use(images)


@pytest.mark.parametrize("shape", [(64,), (8, 8), (5, 63), (8, 8, 3), (5, 1, 8, 8), (0, 8, 8), (2, 8, 8, 7)])
def test_wrong_shapes_are_refused(encoding, shape):
    with pytest.raises(ShapeError):
        encoding.transform(np.zeros(shape))
