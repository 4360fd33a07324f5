"""Images with labelled instrument keypoints: a module for each format, and the samples that are made from them."""
