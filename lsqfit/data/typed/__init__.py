"""Sources whose cells have types: DataFrames, arrays, Parquet and workbooks."""
