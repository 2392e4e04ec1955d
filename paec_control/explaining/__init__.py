"""Why a translation reads as it does: the data, and its views for a terminal and a browser."""
