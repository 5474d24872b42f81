"""A failed write never harms the file that was there."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time

import pytest

import hotprop
from hotprop.files import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and modes")


@pytest.fixture
def path(tmp_path):
    hotprop.Network([2, 1], "binary", seed=0).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@posix_only
@pytest.mark.parametrize(
    ("write", "name"), [(hotprop.save, "m.safetensors"), (hotprop.export_onnx, "m.onnx")]
)
def test_no_room(tmp_path, write, name):
    import resource

    write(hotprop.Network([2, 1], "binary"), path := tmp_path / name)
    before, network = path.read_bytes(), hotprop.Network([1000, 1000, 1], "binary")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Cannot write .*{name}") as caught:
            write(network, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@posix_only
def test_sigkill_while_writing(path):
    code = "import sys, hotprop\nwhile True: hotprop.Network([2000, 2000, 1], 'binary').save(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", code, path]) as process:
        try:
            while process.poll() is None:  # pause it again and again, until it is caught in the act
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                if any(each != path and each.stat().st_size for each in path.parent.iterdir()):
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(0.001)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert hotprop.load(path).widths in ([2, 1], [2000, 2000, 1])


def test_an_interrupted_block_leaves_nothing(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


def test_a_bad_place_is_named_before_the_block_runs(path):
    for place in (path.parent, path.parent / "missing" / "model", path / "model"):
        with pytest.raises(OSError, match=f"Cannot write .*{place.name}"), replacing(place):
            pytest.fail("the block ran")


@posix_only
def test_links_and_modes_are_kept(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    hotprop.Network([3, 1], "binary").save(link)
    assert link.is_symlink() and hotprop.load(path).widths == [3, 1]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_read_only_file_is_not_replaced(path):
    path.chmod(0o400)
    if os.access(path, os.W_OK):
        pytest.skip("root may write anything")
    with pytest.raises(PermissionError, match="read-only"):
        hotprop.Network([3, 1], "binary").save(path)
