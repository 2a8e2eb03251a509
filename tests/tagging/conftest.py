import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_clusters():
    def make_clusters(class_count, clips_per_class, seed=0, separation=1.0):
        """Return 40 features and an integer class per clip. The class centers do not depend on the seed."""
        centers = separation * np.random.default_rng(99).normal(size=(class_count, 40))
        classes = np.tile(np.arange(class_count), clips_per_class)
        return centers[classes] + np.random.default_rng(seed).normal(size=(len(classes), 40)), classes

    return make_clusters
