"""Handing clips to `training`. Only the command imports this, as users often have a `training` of their own."""
