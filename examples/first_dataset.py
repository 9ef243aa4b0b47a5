"""Make four clips, and batch them as a trainer would."""

from torch.utils.data import DataLoader

import synth

if __name__ == "__main__":
    folder = synth.generate({"n": 4, "camera.path": "orbit", "clip.width": 128, "clip.height": 128}, "demo-clips")
    for batch in DataLoader(synth.open(folder, fields=["t_us", "events", "joints3d"]), batch_size=2):
        inputs = synth.voxel_grids(batch.events, batch.t_us, (batch.height, batch.width))
        print(batch.motion, inputs.shape, batch.joints3d.shape)
