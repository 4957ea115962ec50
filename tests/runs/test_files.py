import contextlib
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from ding_ext.core.errors import RunError
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.files import append_line


@contextlib.contextmanager
def room_for(size):
    """Writes past `size` bytes of a file fail, as on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_keeps_the_old_checkpoint_and_tears_no_line(tmp_path):
    save_checkpoint(checkpoint := tmp_path / "last.pt", {"x": np.arange(3)})
    append_line(lines := tmp_path / "metrics.jsonl", "first")
    with room_for(5000):
        with pytest.raises(RunError, match="Cannot write .*last.pt: File too large"):
            save_checkpoint(checkpoint, {"x": np.zeros(10**5)})
        with pytest.raises(RunError, match="Cannot write .*metrics.jsonl"):
            append_line(lines, "x" * 6000)
    assert load_checkpoint(checkpoint)["x"].tolist() == [0, 1, 2]
    assert lines.read_text() == "first\n"
    assert sorted(tmp_path.iterdir()) == [checkpoint, lines]


def test_a_checkpoint_keeps_nesting_dtypes_and_generator_states(tmp_path):
    content = {"a": (np.ones(2, bool), [np.zeros((), np.uint8)]), "rng": np.random.default_rng(0).bit_generator.state}
    save_checkpoint(tmp_path / "c.pt", content)
    loaded = load_checkpoint(tmp_path / "c.pt")
    np.testing.assert_equal(loaded, content | {"format": 4})
    assert (type(loaded["a"]), loaded["a"][1][0].dtype) == (tuple, np.uint8)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data[:5000] + b"\xff" + data[5001:], lambda _: b""]
)
def test_damage_is_found_even_in_one_weight(tmp_path, damage):
    save_checkpoint(path := tmp_path / "c.pt", {"x": np.zeros(2000)})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RunError, match="c.pt is damaged"):
        load_checkpoint(path)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_pickled_code_is_not_run_and_a_newer_format_is_refused(tmp_path):
    for content, message in ({"format": 1, "weights": Trap()}, "pickled objects"), ({"format": 5}, "newer format 5"):
        torch.save(content, tmp_path / "c.pt")
        with pytest.raises(RunError, match=message):
            load_checkpoint(tmp_path / "c.pt")
    assert not Path("sprung").exists()
