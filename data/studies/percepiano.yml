dataset: percepiano
credit: >
  PercePiano: Piano Performance Evaluation Dataset with Multi-level Perceptual Features,
  doi:10.5281/zenodo.13269612. Its repository is under the MIT licence, copyright 2024 Jongho Kim.
annotations:
  file: $DATA/total_2rounds.csv
  item: filename
  annotator: user
  scale: [1, 7]
  missing: [0, 8, 9]
  repeats: first
  value:  # named after the order of the scales in the authors' training code
    timing stability: Question_1_1_1
    articulation length: Question_2_1_1
    articulation soft-hard: Question_2_2_1
    pedal dry-wet: Question_3_1_1
    pedal clean-blurred: Question_3_2_1
    timbre even-colourful: Question_4_1_1
    timbre shallow-rich: Question_4_2_1
    timbre bright-dark: Question_4_3_1
    timbre soft-loud: Question_4_4_1_5_2_1
    dynamics mellow-raw: Question_5_3_1
    dynamic range: Question_5_5_1
    pace fast-slow: Question_6_1_1
    flat-spacious: Question_6_4_1
    disproportioned-balanced: Question_6_5_1_5_4_1
    pure-dramatic: Question_6_6_1_5_1_1
    optimistic-dark: Question_7_1_1
    energy: Question_7_2_1
    honest-imaginative: Question_8_1_1
    convincing: Question_9_1_1
