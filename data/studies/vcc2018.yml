dataset: vcc2018
credit: >
  Naturalness ratings of the Voice Conversion Challenge 2018: Lorenzo-Trueba et al., Speaker Odyssey 2018, in the
  training split of LDNet. No licence is stated for the ratings.
annotations:
  file: $DATA/vcc2018_training_data.csv
  item: WAV_PATH
  annotator: JUDGE
  value: {naturalness: MOS}
  scale: [1, 5]
pool_by: {file: $TIDY/systems.csv, column: system}
conditions: {file: $TIDY/systems.csv, column: system}
