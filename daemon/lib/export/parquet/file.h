/* Lays pages out as a Parquet file: row groups, and a footer with the schema and the statistics. */
#pragma once

#include "daemon/lib/export/output.h"
#include "daemon/lib/export/parquet/pages.h"

typedef struct ParquetFile ParquetFile;

ParquetFile *parquet_file_new(Output *output, const SqlTable *table);
void parquet_file_free(ParquetFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ParquetFile, parquet_file_free)

/* Takes the pages of an encoded batch. A batch that has dictionaries completes a row group. */
void parquet_file_add(ParquetFile *file, const RowBatch *batch);
/* `pairs` holds keys (char *), each followed by its value. */
void parquet_file_finish(ParquetFile *file, const GPtrArray *pairs);
