dataset: freesound
credit: >
  Previews from Freesound.org with their uploaders' tags. clips.csv names each clip's uploader and licence.
  This pool is not a published data set, so others cannot reproduce results on it.
audio: $DATA/audio
tags: $TIDY/tags.csv  # the 100 commonest, in lower case
groups: {file: $DATA/clips.csv, item: file, column: uploader_id}
