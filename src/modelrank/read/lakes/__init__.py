"""Delta and Iceberg tables. Their libraries read the log, and our Parquet reader reads the files that it names."""
