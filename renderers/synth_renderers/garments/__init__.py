"""Clothes, shoes and hair with a shape of their own, for any body in SMPL's layout.

A garment is the body's own surface, moved outwards. There is no skin under it that could show through, and it costs no
more to render. Only skirts and long hair add triangles. Stored clips name their `Cut`, and `flow_between` builds the
same shapes from it, so a `Cut` must keep its shape in later releases.
"""
