"""Scenes, cameras, radiance frames and geometric labels."""
