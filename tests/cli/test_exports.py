"""Saving an export where there are files already."""

import io
import zipfile

import pytest

from rewardsmith.cli.exports import MANIFEST, unpack
from rewardsmith.core.errors import InputError

FIRST = {"reward.py": "first", "report.html": "first", "transcript/1.md": "first"}
SECOND = {"reward.py": "second", "report.html": "second"}


def save(files, folder):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return unpack(content.getvalue(), folder, "job")


def held(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST]
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_an_earlier_export_goes_whole_and_the_user_s_files_stay(tmp_path):
    assert save(FIRST, tmp_path / "out") == list(FIRST)
    (tmp_path / "out/notes.md").write_text("mine")
    save(SECOND, tmp_path / "out")
    assert held(tmp_path / "out") == SECOND | {"notes.md": "mine"}


def test_an_edited_reward_is_not_overwritten(tmp_path):
    save(FIRST, tmp_path)
    (tmp_path / "reward.py").write_text("edited")
    with pytest.raises(InputError, match=r"reward\.py"):
        save(SECOND, tmp_path)
    assert held(tmp_path) == FIRST | {"reward.py": "edited"}


def test_a_folder_with_a_report_of_its_own_is_not_taken_for_an_export(tmp_path):
    for name in SECOND:
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="--out"):
        save(SECOND, tmp_path)
    assert held(tmp_path) == dict.fromkeys(SECOND, "mine")


def test_files_that_were_moved_elsewhere_and_linked_back_are_kept(tmp_path):
    save(FIRST, tmp_path / "out")
    (tmp_path / "out/transcript").rename(tmp_path / "kept")
    (tmp_path / "out/transcript").symlink_to(tmp_path / "kept")
    save(SECOND, tmp_path / "out")
    assert held(tmp_path / "kept") == {"1.md": "first"}
