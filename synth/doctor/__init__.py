"""`synth doctor`: what this machine has, and whether its devices make the right clips."""
