"""The trainer, and the models' training jobs."""
