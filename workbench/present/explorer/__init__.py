"""`wb.explore`: one view of any results, over the plain figures."""
