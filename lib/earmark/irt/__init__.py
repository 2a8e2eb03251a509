"""Item response models that aggregate annotations, and their samplers."""
