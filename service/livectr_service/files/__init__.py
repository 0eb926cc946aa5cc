"""Data files: `formats` reads them, `inference` decides what their columns are, and `backtest` learns them."""
