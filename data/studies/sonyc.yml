dataset: sonyc
credit: >
  SONYC Urban Sound Tagging, DCASE 2019: Cartwright et al., New York University, labelled by Zooniverse volunteers
  and the SONYC team. CC BY 4.0.
annotations: {file: $TIDY/answers.csv, question: question, value: answer}
truth: $TIDY/truth.csv
