dataset: genre
credit: >
  Genre labels of GTZAN clips from Mechanical Turk: Rodrigues, Pereira and Ribeiro, 2013. No licence is stated.
annotations:
  file: $DATA/mturk_answers.csv
  item: Input.song
  annotator: WorkerID
  value: {genre: Answer.pred_label}
  scale: classes
features: $TIDY/features.csv
tags: {file: $TIDY/songs.csv, ticked: genre}
truth: {file: $TIDY/songs.csv, columns: [genre]}
folds: {file: $TIDY/songs.csv, column: fold}  # the 300 test songs; the other 700 are always trained on
