"""Reading pictures and video, and drawing on them."""
