dataset: vocal_separation
credit: >
  Ratings of separated singing voices: Ward, Wierstorf, Mason, Grais and Plumbley, ICASSP 2018. No licence is stated.
annotations:
  file: $DATA/ratings.csv
  item: [page, sound]
  annotator: subject
  question: experiment
  value: rating
  scale: [0, 100]
  continuous: yes
  repeats: keep  # some trials were repeated on purpose
conditions: {file: $DATA/ratings.csv, item: [page, sound], column: sound}
reference: ref
