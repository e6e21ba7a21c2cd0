"""Write rows as CSV, JSON Lines, Parquet or Excel."""
