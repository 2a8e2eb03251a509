# A study says where your files are and how to read them. Paths are relative to this file.
# Run it with `earmark run study.yml`, or set study = "study.yml" in a notebook's first cell.
format: 1
name: my-study
credit: Ratings from Table 7 of Nakano & Goto (2023).  # shown in the report

annotations:
  # This example has a row per item and a column per annotator.
  - file: ratings.csv
    layout: wide
    item: item
    columns: [M4, M5, M6, M7, M8, F4, F5, F6, F7, F8]  # leave out to read every other column
    value: overall                                     # the name of the question
    scale: [1, 7]                                      # or [poor, fair, good], classes, or ticked

  # A table with a row per answer:
  # - file: answers.xlsx
  #   item: clip
  #   annotator: listener
  #   value: [valence, arousal]   # a question per column
  #   scale: [1, 9]               # leave out for yes/no answers
  #   missing: [NA, 0]            # codes for not rated; a blank always is
  #   repeats: keep               # for repeated trials; otherwise conflicting answers are refused

  # A survey with a row per respondent:
  # - file: form.csv
  #   annotator: Your name
  #   pattern: 'How pleasant is this sound? [{item}]'
  #   scale: [1, 5]

  # A listening test with a file per participant:
  # - file: 'results/*.csv'
  #   item: [trial, system]       # several columns make one id
  #   annotator: '{file}'         # or a column, or null if every row is a different person
  #   scale: [0, 100]
  #   continuous: yes             # a slider

# conditions: {file: 'results/*.csv', item: [trial, system], column: system}  # the systems to compare
# reference: hidden_reference                                                 # one of the conditions
# comparisons: {file: pairs.csv, first: item_a, second: item_b, value: winner, scale: [a, tie, b]}

# audio: clips                                  # a directory; files are matched to items by name
# features: {file: embeddings.csv, item: clip}  # numbers to learn from, in place of audio
# tags: {file: tags.csv, ticked: tags}          # tags to learn; otherwise the annotators' majority vote
# groups: {file: clips.csv, column: artist}     # clips that must stay on one side of a split
# pool_by: {file: clips.csv, column: singer}    # items that are likely to score alike
# known: checked.csv                            # item, question, answer: calibrates probabilities

# Any parameter can be set here, or swept:
seed: 0
# sweep: {model: [auto, paper]}
