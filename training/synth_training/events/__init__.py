"""Pose from events: EventHPE (Zou et al., ICCV 2021), its DHP19 baseline, and a regressor of its start pose."""
