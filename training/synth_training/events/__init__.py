"""What the models of events share: their input images, pose scores and overlays."""
