"""Pictures, videos and plots, for people to look at."""
