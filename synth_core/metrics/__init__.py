"""How far a predicted pose or flow is from the true one."""
