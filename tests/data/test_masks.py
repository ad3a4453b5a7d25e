"""Masks as people save them: each form gives the same classes as the plain one, or an error that names the file."""

import numpy as np
import pytest
from PIL import Image
from segmentation_data import SIDE, save, save_pairs, squares

from shredder_core.data.mask_classes import number_masks
from shredder_core.data.reading import read_data
from shredder_core.errors import ShredderError

PICTURES, MASKS, IS_BRIGHT = squares(12)
# The upper half of each square is class 1, and the lower half class 2.
TWO_CLASSES = (MASKS + (MASKS & np.roll(MASKS, 3, 1))).astype(np.uint8)


def read_masks(path, outputs=None, **options):
    raw = read_data(path, **options)
    return number_masks([raw.load_mask(row) for row in range(len(raw.row_names))], None, outputs)


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)
BINARY_FORMS = {
    "0 and 1": lambda mask, row: mask,
    "0 and 255": lambda mask, row: 255 * mask,
    "one bit": lambda mask, row: mask > 0,
    "16 bits": lambda mask, row: 65535 * mask.astype(np.uint16),
    "colour": lambda mask, row: np.array([BLACK, RED], np.uint8)[mask],
    "colour on white": lambda mask, row: np.array([WHITE, RED], np.uint8)[mask],
    "transparent": lambda mask, row: np.array([(0, 0, 0, 0), (0, 0, 0, 255)], np.uint8)[mask],
    "a palette for each file": lambda mask, row: with_palette(mask ^ row % 2, [[BLACK, RED], [RED, BLACK]][row % 2]),
    "a palette with white first": lambda mask, row: with_palette(1 - mask, [WHITE, BLACK]),
    "a palette of one colour": lambda mask, row: with_palette(mask, [BLACK, BLACK]),
    "some grey and some with a palette": lambda mask, row: (
        255 * mask if row % 2 else with_palette(mask, [BLACK, WHITE])
    ),
}


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_one_object_is_read_alike_however_it_was_saved(tmp_path, form):
    saved = [BINARY_FORMS[form](mask, row) for row, mask in enumerate(MASKS)]
    numbered = read_masks(save_pairs(tmp_path, PICTURES, saved))
    np.testing.assert_array_equal(numbered.masks, MASKS)
    assert numbered.names == ("background", "object")


def test_a_shared_palette_gives_its_indices_and_not_the_order_of_its_colours(tmp_path):
    saved = [with_palette(mask, [BLACK, RED, GREEN]) for mask in TWO_CLASSES]
    np.testing.assert_array_equal(read_masks(save_pairs(tmp_path, PICTURES, saved)).masks, TWO_CLASSES)


def test_grey_levels_are_numbered_in_order_and_the_notice_says_so(tmp_path):
    numbered = read_masks(save_pairs(tmp_path, PICTURES, 100 * TWO_CLASSES))
    np.testing.assert_array_equal(numbered.masks, TWO_CLASSES)
    assert "100 is class 1 (7.0%)" in numbered.notices[0]


def test_255_among_class_numbers_is_left_out(tmp_path):
    saved = TWO_CLASSES.copy()
    saved[:, 0, 0] = 255
    numbered = read_masks(save_pairs(tmp_path, PICTURES, saved))
    assert len(numbered.names) == 3
    assert (numbered.masks[:, 0, 0] == -1).all()


@pytest.mark.parametrize(
    ("values", "outputs", "expected"),
    [
        ([1, 2, 3], 4, [1, 2, 3]),
        ([0, 12, 15], 21, [0, 12, 15]),
        ([0, 12, 15], None, [0, 1, 2]),
        (np.array([0, 128, 255], np.float16) / 255, None, [0, 1, 2]),
    ],
)
def test_values_keep_the_numbers_that_the_network_knows_them_by(tmp_path, values, outputs, expected):
    np.savez(tmp_path / "data.npz", x=PICTURES, y=np.array(values)[TWO_CLASSES])
    np.testing.assert_array_equal(read_masks(tmp_path / "data.npz", outputs).masks, np.array(expected)[TWO_CLASSES])


def test_a_black_object_on_white_gets_a_warning(tmp_path):
    assert "255 covers more" in read_masks(save_pairs(tmp_path, PICTURES, 255 - 255 * MASKS)).notices[-1]


@pytest.mark.parametrize(("step", "message"), [(10, "class numbers, which JPEG changes"), (127, "grey regions")])
def test_several_classes_in_jpeg_are_refused(tmp_path, step, message):
    with pytest.raises(ShredderError, match=message):
        read_masks(save_pairs(tmp_path, PICTURES, step * TWO_CLASSES, mask_path="masks/{}.jpg"))


def test_a_third_folder_of_pictures_makes_them_all_classes(tmp_path):
    save(save_pairs(tmp_path, PICTURES, MASKS) / "gloves/0.png", PICTURES[0])
    assert read_data(tmp_path).class_orders == {"class": ["gloves", "images", "masks"]}


def test_masks_that_jpeg_blurred_are_black_and_white_again(tmp_path):
    numbered = read_masks(save_pairs(tmp_path, PICTURES, 255 * MASKS, mask_path="masks/{}.jpg"))
    np.testing.assert_array_equal(numbered.masks, MASKS)


@pytest.mark.parametrize(
    ("picture_path", "mask_path", "part"),
    [
        ("data/test/images/{}.png", "data/test/masks/{}.png", "test"),
        ("images/val/{}.jpg", "annotations/val/{}.png", "val"),
        ("test_images/{}.png", "test_masks/{}_mask.gif", "test"),
        ("Imgs/image_{}.PNG", "GT/mask_{}.tif", "train"),
    ],
)
def test_pictures_find_their_masks(tmp_path, picture_path, mask_path, part):
    save_pairs(tmp_path, PICTURES, 255 * MASKS, picture_path, mask_path)
    np.testing.assert_array_equal(read_masks(tmp_path).masks, MASKS)
    assert set(read_data(tmp_path).parts) == {part}


def test_missing_partners_are_named(tmp_path):
    save_pairs(tmp_path, PICTURES, MASKS)
    (tmp_path / "masks/003.png").unlink()
    (tmp_path / "images/005.png").unlink()
    assert read_data(tmp_path).skipped == ["images/003.png (no mask)", "masks/005.png (no picture)"]
    np.testing.assert_array_equal(read_masks(tmp_path).masks, np.delete(MASKS, [3, 5], 0))


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("004.png", MASKS[4, :12], "masks/004.png is 12×16 pixels, and its picture is 16×16"),
        ("004.png", 255 * MASKS[4], "255 in masks/004.png means what 1 does in masks/000.png"),
        ("004.bmp", MASKS[4], "which of masks/004.bmp, masks/004.png is meant"),
        ("004.png", np.dstack(PICTURES[:3]), r"different values in 12 masks, such as masks/004\.png"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused_by_name(tmp_path, name, mask, message):
    save(save_pairs(tmp_path, PICTURES, MASKS) / "masks" / name, mask)
    with pytest.raises(ShredderError, match=message):
        read_masks(tmp_path)


def test_masks_with_other_names_than_their_pictures_are_refused(tmp_path):
    with pytest.raises(ShredderError, match=r"images/000\.png and masks/x000\.png"):
        read_data(save_pairs(tmp_path, PICTURES, MASKS, mask_path="masks/x{}.png"))


def test_more_classes_than_the_network_has_are_refused(tmp_path):
    with pytest.raises(ShredderError, match="hold 3 classes with the background, and the network has 2"):
        read_masks(save_pairs(tmp_path, PICTURES, TWO_CLASSES), outputs=1)


def write_table(folder, column):
    lines = [f"{row:03}.png,{IS_BRIGHT[row]}" for row in reversed(range(len(MASKS)))]
    (folder / "table.csv").write_text("\n".join([f"file,{column}", *lines]))


def test_a_table_beside_the_masks_gives_private_labels(tmp_path):
    write_table(save_pairs(tmp_path, PICTURES, MASKS), "patient")
    with pytest.raises(ShredderError, match="give --task segmentation"):
        read_data(tmp_path)
    assert read_data(tmp_path, private=["patient"]).columns == {"patient": list(map(str, IS_BRIGHT))}


def test_data_with_classes_and_masks_is_read_for_its_classes_unless_asked(tmp_path):
    for name in ("ill", "well"):
        save_pairs(tmp_path / name, PICTURES, MASKS)
    raw = read_data(tmp_path)
    assert raw.load_mask is None
    assert "give --task segmentation" in raw.notices[-1]
    assert set(read_data(tmp_path, task="segmentation").columns["folder"]) == {"ill", "well"}


@pytest.mark.parametrize(
    "arrays",
    [
        {"y": MASKS},
        {"masks": MASKS[:, None] > 0},
        {"masks": MASKS / 255},
        {"y": 2 * MASKS.astype(int) - 1, "label": IS_BRIGHT},
        {"mask": 0.1 + 0.8 * MASKS[..., None]},
        {"y": np.eye(2)[MASKS]},
        {"y": np.moveaxis(np.eye(2)[MASKS], -1, 1)},
    ],
)
def test_arrays_of_masks(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", x=PICTURES, **arrays)
    np.testing.assert_array_equal(read_masks(tmp_path / "data.npz").masks, MASKS)


def test_an_array_of_masks_of_another_size_is_refused(tmp_path):
    np.savez(tmp_path / "data.npz", x=PICTURES, y=MASKS[:, : SIDE // 2])
    with pytest.raises(ShredderError, match=r"of row 0 in data\.npz is 8×16 pixels"):
        read_masks(tmp_path / "data.npz")
