"""GluonTS's WaveNet for manycast."""
