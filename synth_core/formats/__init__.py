"""Reading and writing files: clips, events, footage, images, tables and pickled arrays."""
