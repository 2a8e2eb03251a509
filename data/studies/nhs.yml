dataset: nhs
credit: >
  Natural History of Song Discography: Mehr et al., "Universality and diversity in human song", Science, 2019.
  No licence is stated.
annotations:
  - file: $DATA/NHSDiscography_Annotate.csv
    item: song
    value: [vibrato, ornament, clap, stomp, infant, tension, tonal, repeat_small, repeat_large,
            instru_idio, instru_membrano, instru_aero, instru_chordo]
    missing: .
  - {file: $DATA/NHSDiscography_Annotate.csv, item: song, value: like, scale: [1, 8], missing: .}
  - {file: $DATA/NHSDiscography_Annotate.csv, item: song, value: macrometer_ord, scale: [1, 6], missing: .}
  - {file: $DATA/NHSDiscography_Annotate.csv, item: song, value: [syncopate, accent], scale: [0, 0.5, 1], missing: .}
  - {file: $DATA/NHSDiscography_Annotate.csv, item: song, value: guess_genre, scale: classes, missing: .}
audio: $DATA/audio
truth: {file: $TIDY/songs.csv, columns: {guess_genre: type}}
groups: {file: $TIDY/songs.csv, column: culture}
