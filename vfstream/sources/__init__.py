"""Where audio comes from: the broker, microphones, pipes and files."""
