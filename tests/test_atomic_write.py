"""Files and directories are created atomically, and keep the permissions of what they replace."""

import os
import stat

import pytest

from fastnlp import _core
from fastnlp._internal.atomic_write import create_directory_atomically, create_file_atomically


def write_from_python(path, contents):
    with create_file_atomically(path) as temp_path:
        temp_path.write_bytes(contents)


WRITERS = [write_from_python, _core.write_atomically]


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_replaced_file_keeps_its_permissions(write, mode, write_file, tmp_path):
    path = write_file("old")
    path.chmod(mode)
    write(path, b"new")
    assert path.read_bytes() == b"new"
    assert get_mode(path) == mode
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("write", WRITERS)
def test_a_new_file_has_the_default_permissions(write, write_file, tmp_path):
    write(tmp_path / "new", b"")
    assert get_mode(tmp_path / "new") == get_mode(write_file(""))


@pytest.mark.parametrize("write", WRITERS)
def test_a_symbolic_link_is_followed(write, write_file, tmp_path):
    target = write_file("old")
    link = tmp_path / "link"
    link.symlink_to(target)
    write(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"


def test_an_exception_keeps_the_old_file_and_leaves_no_temporary_file(write_file, tmp_path):
    path = write_file("old")
    with pytest.raises(KeyError), create_file_atomically(path) as temp_path:
        temp_path.write_text("partial")
        raise KeyError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_directory_appears_on_exit_without_its_scratch_files(tmp_path):
    path = tmp_path / "output"
    with create_directory_atomically(path) as temp_path:
        (temp_path / "result").write_text("done")
        (temp_path.parent / "scratch").write_text("unused")
        assert not path.exists()
    assert sorted(tmp_path.rglob("*")) == [path, path / "result"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_replaced_empty_directory_keeps_its_permissions(tmp_path):
    path = tmp_path / "output"
    path.mkdir(mode=0o700)
    with create_directory_atomically(path) as temp_path:
        (temp_path / "result").touch()
    assert (path / "result").exists()
    assert get_mode(path) == 0o700


def test_an_exception_leaves_no_directory(tmp_path):
    with pytest.raises(KeyError), create_directory_atomically(tmp_path / "output") as temp_path:
        (temp_path / "partial").touch()
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_unusable_targets_are_rejected(write_file, tmp_path):
    write_file("contents")
    with pytest.raises(FileExistsError, match="new or empty directory"):
        create_directory_atomically(tmp_path)
    with pytest.raises(ValueError, match="not a regular file"):
        create_file_atomically(tmp_path)
    path = tmp_path / "missing" / "output"
    for create in (create_file_atomically, create_directory_atomically):
        with pytest.raises(FileNotFoundError) as caught, create(path):
            pass
        assert caught.value.filename == str(path)
