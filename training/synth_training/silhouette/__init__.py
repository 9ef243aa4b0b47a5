"""Pose and camera motion from silhouettes, after Shimizu, Sakaue and Sato (VISAPP 2018)."""
