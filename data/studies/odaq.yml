dataset: odaq
credit: >
  ODAQ, the Open Dataset of Audio Quality: Torcoli et al., ICASSP 2024 (Fraunhofer IIS and Netflix). The scores are
  CC BY 4.0.
annotations:
  file: $DATA/ODAQ_results.csv
  item: [item, process]
  annotator: subject
  value: {quality: score}
  scale: [0, 100]
  continuous: yes
conditions: {file: $DATA/ODAQ_results.csv, item: [item, process], column: process}
reference: reference
