"""From folders, tables, arrays and data sets to rows with their labels, splits and patients."""
