"""Compare systems, singers or codecs from ratings of their items."""
