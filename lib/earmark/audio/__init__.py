"""Finding, decoding and cutting audio. Samples are mono float32 with full scale at 1."""
