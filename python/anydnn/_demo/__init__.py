"""`anydnn demo`: classifies a photo or continues a text, with a network of `anydnn.models`."""
