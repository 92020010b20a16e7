"""`matrix`: checks the same goldens under several builds of TensorFlow and jaxlib."""
