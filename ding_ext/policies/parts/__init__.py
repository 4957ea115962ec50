"""What algorithms hold: preprocessing, named networks, a source of batches, critics and distributions."""
