"""Choose among models: by a score under one model of the noise, and by cross-validation. Start at compare.py."""
