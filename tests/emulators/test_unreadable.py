"""A video, image, clip or zip that cannot be read is refused with its cause."""

import shutil
import wave

import cv2
import h5py
import numpy as np
import pytest

import synth
from synth_core.drawing.video import write_video
from synth_core.formats.clip_files import read_clip
from synth_core.formats.images import read_image
from synth_core.formats.videos import video_info

NOISE = np.random.default_rng(0).integers(0, 255, (4, 32, 32, 3), np.uint8)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_videos(tmp_path):
    write_video(tmp_path / "cut.mp4", NOISE, 10)
    with pytest.raises(synth.SynthError, match="no usable index"):
        video_info(cut_in_half(tmp_path / "cut.mp4"))
    with wave.open(str(tmp_path / "sound.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with pytest.raises(synth.SynthError, match="no video track"):
        video_info(tmp_path / "sound.avi")


def test_images(tmp_path):
    cv2.imwrite(str(tmp_path / "cut.png"), NOISE[0])
    cut_in_half(tmp_path / "cut.png")
    (tmp_path / "empty.png").touch()
    (tmp_path / "page.png").write_text("<html>")
    for name, cause in {"cut": "begins as an", "empty": "is empty", "page": "<html>", "gone": "is missing\\."}.items():
        with pytest.raises(synth.SynthError, match=cause):
            read_image(tmp_path / f"{name}.png", cv2.IMREAD_GRAYSCALE)


def test_clips(dataset, tmp_path):
    shutil.copy(synth.open(dataset).path(0), tmp_path / "cut.h5")
    cut_in_half(tmp_path / "cut.h5")
    h5py.File(tmp_path / "other.h5", "w").close()
    for name, cause in {"cut": "it is cut off", "other": "not a clip that", "gone": "it is missing"}.items():
        with pytest.raises(synth.SynthError, match=cause):
            read_clip(tmp_path / f"{name}.h5")


def test_zips_of_motions(tmp_path):
    np.savez(tmp_path / "whole.npz", NOISE)
    cut_in_half((tmp_path / "whole.npz").rename(tmp_path / "cut.zip"))
    (tmp_path / "page.zip").write_text("<html>")
    for name, cause in {"cut": "it is cut off", "page": "<html>"}.items():
        with pytest.raises(synth.SynthError, match=cause):
            synth.generate({"motions": str(tmp_path / f"{name}.zip"), "n": 1}, tmp_path / "out")
