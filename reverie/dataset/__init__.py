"""The transition table: its spec, its columns in memory, its split and its Parquet form."""
