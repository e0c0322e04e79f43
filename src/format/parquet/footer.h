/*
 * footer.h
 *	  Reading the metadata at the end of a Parquet file.
 */
#ifndef ICEMAINT_PARQUET_FOOTER_H
#define ICEMAINT_PARQUET_FOOTER_H

#include "format/parquet/file.h"

/* Fills in the schema, the row count and the row groups, none of which point into "footer". */
extern void parquet_footer_read(ParquetFile *file, Bytes footer);

#endif
