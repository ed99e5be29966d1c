"""Tables and sentences, from records alone."""
