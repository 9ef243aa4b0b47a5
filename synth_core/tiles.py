"""Tiles: the small parts of an image that each take their own steps through time.

A tile mask is uint8 (N, *tile_grid(H, W)), and is set where a frame holds something new. Elsewhere the frame lies on
the straight line between the nearest frames, before and after it, for which the tile is set.
"""

TILE_ROWS, TILE_COLUMNS = 4, 16


def tile_grid(height: int, width: int) -> tuple[int, int]:
    """The rows and columns of tiles that cover an image. The last of each may be cut short."""
    return -(-height // TILE_ROWS), -(-width // TILE_COLUMNS)
