"""`wb.explore`: widgets for browsing any results."""
