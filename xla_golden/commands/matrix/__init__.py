"""`matrix`: checks the same goldens under several TensorFlow versions."""
