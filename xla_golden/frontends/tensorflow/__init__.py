"""From a Program to an HLO module, by way of TensorFlow."""
