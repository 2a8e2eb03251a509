"""Audio features: MFCCs, bag of audio words, patch dictionary, rhythm and chroma, cues and pretrained embeddings.

The numerical modules take arrays or blocks of samples. `encoding`, `learning`, `windows` and `pretrained` connect them
to the decoder, and `extractor` and `estimator` add the cache.
"""
