"""What is fitted: expressions, curves and saved models."""
