dataset: melody_similarity
credit: >
  Which melody is more like the query: Urbano, Morato, Marrero and Martín, SIGIR Workshop on Crowdsourcing for Search
  Evaluation, 2010, judged by Mechanical Turk workers. CC BY-SA 4.0.
comparisons:
  file: $DATA/judgments.csv
  first: Input.docA
  second: Input.docB
  annotator: WorkerId
  question: Input.query
  value: Answer.radio
  scale: [a, s, b]  # s: the same
  ordered: yes
