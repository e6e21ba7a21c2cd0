"""Read Parquet files."""
