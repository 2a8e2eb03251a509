"""Score items from paired comparisons."""
