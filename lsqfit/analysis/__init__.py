"""The library's verbs: data and a model in, a result out."""
