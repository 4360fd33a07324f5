"""The application: commands, datasets, training, evaluation and reports."""
