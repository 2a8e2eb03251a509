dataset: deam
credit: >
  DEAM: Aljanaki, Yang and Soleymani, "Developing a benchmark for emotional analysis of music", PLOS ONE,
  doi:10.1371/journal.pone.0173392. No licence is stated for the annotations.
annotations:
  file: $DATA/static_annotations_songs_1_2000.csv
  item: SongId
  annotator: workerID
  value: [valence, arousal]
  scale: [1, 9]
  repeats: first
features:
  file: $DATA/deam_features_74.csv
  item: track_id
  ignore: [valence_mean, valence_std, arousal_mean, arousal_std]  # these are the labels
