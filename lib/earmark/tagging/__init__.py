"""From feature vectors and a few tags to tags for every clip."""
