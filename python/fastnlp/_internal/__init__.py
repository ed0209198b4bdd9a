"""Infrastructure that the model families share. None of it is public."""
