"""Scoring models over a grid of settings, on paired test clips."""
