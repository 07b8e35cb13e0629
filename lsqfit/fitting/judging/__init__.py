"""How candidate models are judged: by a score under one model of the noise, and by cross-validation."""
