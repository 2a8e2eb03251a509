# Needs no download. Only printed.csv was answered by people.
dataset: demo
simulated: yes
credit: >
  The music, its tags, the six singing aspects and the listening test are simulated. The question "overall (printed)"
  holds real ratings, from Table 7 of Nakano & Goto (2023).
annotations:
  - {file: $TIDY/tag_answers.csv, question: question, value: answer}
  - {file: $TIDY/ratings.csv, question: question, value: answer, scale: [1, 7], sound: no}
  - {file: $TIDY/printed.csv, question: question, value: answer, scale: [1, 7], sound: no}
  - {file: $TIDY/listening_test.csv, question: question, value: answer, scale: [1, 5], sound: no}
conditions: {file: $TIDY/listening_test.csv, column: system}
reference: original
comparisons: {file: $TIDY/preferences.csv, value: preference, scale: [a, tie, b], ordered: yes}
audio: $TIDY/audio
tags: $TIDY/tags.csv
truth: $TIDY/truth.csv
