"""What `event-pose` and `silhouette-pose` share: finding a person's points in an image, and a body from those.

A network looks at a square window of the image, and gives a heatmap and a depth for each of the body's points. A
tracker moves the window with the person. The points are smoothed over time, and a second network lifts them to SMPL.

An outline looks nearly the same from the front and from behind, so it has two *readings*: the second swaps left with
right and near with far. The first network gives either reading, and the odds that the other is the true one.
"""
