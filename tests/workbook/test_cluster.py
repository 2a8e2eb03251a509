import earmark as em
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from earmark.datasets.simulated_annotators import simulate_ratings
from earmark.datasets.simulated_music import write_music
from earmark.features.extractor import Extractor
from earmark.workbook.cluster import use_scheduler


def test_fits_and_features_from_the_workers_equal_local_ones(tmp_path):
    ratings = simulate_ratings(pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3))), list("ABC"), levels=3)
    write_music(tmp_path, 6, 0)
    extractor = Extractor(histograms=True, codewords=8, frames_per_clip=20, cache=False)

    def compute_results():
        return em.aggregate(ratings).scores, extractor.learn(sorted(tmp_path.glob("*.*")))[1]

    scores, features = compute_results()
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        with use_scheduler(cluster.scheduler_address):
            remote_scores, remote_features = compute_results()
        with Client(cluster) as client:
            (task_count,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert task_count > len(ratings.questions)
    pd.testing.assert_frame_equal(scores, remote_scores, atol=1e-9)
    np.testing.assert_array_equal(features, remote_features)
