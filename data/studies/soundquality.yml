dataset: soundquality
credit: >
  Preferences among eight modes of reproducing music: Choisel and Wickelmaier, JASA 121(1), 2007, from the R package
  eba (GPL 2 or later).
comparisons: {file: $DATA/preferences.csv, question: programme, value: winner, scale: [a, b]}
