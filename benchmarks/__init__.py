"""Speed, memory and accuracy, each as a ratio or beside a peer within one run."""
