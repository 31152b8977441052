from pathlib import Path

from tests.released.surface import surface


def test_every_released_flag_setting_column_and_python_name_is_still_there():
    released = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert len(released) > 400
    assert set(released) - set(surface()) == set()
