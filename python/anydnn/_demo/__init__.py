"""`anydnn demo`: classifies a photo or writes a text, with a network of `anydnn.models`."""
