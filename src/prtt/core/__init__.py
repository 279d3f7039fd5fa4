"""Records and vocabularies shared by every layer. No torch."""
