"""Reading demonstrations and stereo pairs, and turning them into training samples."""
