dataset: esc50
credit: >
  ESC-50: K. J. Piczak, "ESC: Dataset for Environmental Sound Classification", ACM Multimedia 2015. CC BY-NC 3.0.
annotations: {file: $TIDY/answers.csv, value: {sound: answer}, scale: classes, repeats: first}
audio: $DATA/audio
tags: {file: $TIDY/clips.csv, ticked: category}
truth: {file: $TIDY/clips.csv, columns: {sound: category}}
groups: {file: $TIDY/clips.csv, column: src_file}
folds: {file: $TIDY/clips.csv, column: fold}
