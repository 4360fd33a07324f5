"""YAML presets, named by their file's stem."""
