"""Sentence vectors, word vectors and synonyms for the content models."""
