"""NVIDIA's Parakeet: a Conformer encoder, and a transducer that predicts tokens and durations."""
