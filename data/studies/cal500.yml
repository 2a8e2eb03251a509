dataset: cal500
credit: >
  CAL500: Turnbull, Barrington, Torres and Lanckriet, IEEE TASLP 16(2), 2008, with the summary features of the
  Mulan collection. No licence is stated.
features: $TIDY/features.csv
tags: $TIDY/tags.csv
