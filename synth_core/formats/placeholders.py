"""What a failed download leaves in place of a file."""

from synth_core.errors import SynthError

PLACEHOLDER_BYTES = 64  # enough to know one by
_GIT_LFS_POINTER = b"version https://git-lfs"
_WEB_PAGE_STARTS = (b"<!doctype html", b"<html")


def refuse_placeholder(start: bytes) -> None:
    """Raise if a file that begins with these bytes is empty, a Git LFS pointer or a web page."""
    if not start:
        raise SynthError("it is empty")
    if start.startswith(_GIT_LFS_POINTER):
        raise SynthError("it is only a Git LFS pointer. Fetch the file itself, with `git lfs pull`")
    if start[:PLACEHOLDER_BYTES].lstrip().lower().startswith(_WEB_PAGE_STARTS):
        raise SynthError("it is a web page, saved in place of the file. Download the file itself")
